# SPDX-License-Identifier: MIT
"""Finds the subcommand, runs it, and turns its errors into messages."""

import argparse
import importlib
import io
import os
import pkgutil
import signal
import sys
import traceback

from fixedtime import commands
from fixedtime.errors import UserError
from fixedtime.version import version


def build_parser(wanted: str | None = None) -> argparse.ArgumentParser:
    """The parser of one subcommand if `wanted` names one, and else of all."""
    parser = argparse.ArgumentParser(
        prog="fixedtime",
        description="Make a function take a time that does not depend on its secrets.",
    )
    if wanted is None or wanted.startswith("-"):
        parser.add_argument("--version", action="version", version=f"%(prog)s {version()}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [wanted] if wanted in names else names:
        module = importlib.import_module(f"{commands.__name__}.{name}")
        text = module.__doc__ or ""
        subparser = subparsers.add_parser(
            str(name),
            help=text.splitlines()[0],
            description=text,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.configure(subparser)
        subparser.set_defaults(handler=module.run)
    return parser


def flush_output() -> None:
    """What cannot be written is dropped, or Python would try again, and complain, as it exits."""
    if sys.stdout is None:  # it was closed from the start
        return
    try:
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        error.filename = "standard output"
        raise


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may have no µ or α
    try:
        try:
            args = build_parser(sys.argv[1] if len(sys.argv) > 1 else None).parse_args()
            status: int = args.handler(args)
        finally:
            flush_output()
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except UserError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except Exception:  # Python's own status for this, 1, would read as "leak"
        message = f"internal error; please report it\n{traceback.format_exc().rstrip()}"
    else:
        return status
    print(f"fixedtime: {message}", file=sys.stderr)
    return 2
