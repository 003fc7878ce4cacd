# SPDX-License-Identifier: MIT
"""The options with which `measure` and `find` describe two classes of input."""

import argparse
import math
import os
import re
import shlex

from fixedtime.errors import UserError
from fixedtime.measure import masking
from fixedtime.measure.masking import PLACEHOLDER
from fixedtime.measure.values import Values
from fixedtime.units import parse_time

MAX_SAMPLES = 10_000_000
MAX_TIMEOUT_MS = 3_600_000
SAMPLE_TIMEOUT, START_SECONDS = "10s", 120
ENDS = ("first-byte", "last-byte", "handshake")
REQUEST_OPTIONS = (
    "user",
    "header",
    "method",
    "data",
    "data_file",
    "sni",
    "cacert",
    "insecure",
    "cookie",
    "form",
    "csrf",
)


def add_options(
    parser: argparse.ArgumentParser,
    samples: int | None,
    samples_help: str = "samples of each class (default %(default)s)",
) -> None:
    parser.add_argument("command", nargs="*", metavar="CMD", help="the command, after --")
    classes = parser.add_mutually_exclusive_group(required=True)
    classes.add_argument(
        "--classes",
        nargs=2,
        metavar=("A", "B"),
        help="the two values that replace {} in the command or the request",
    )
    classes.add_argument(
        "--class-lists",
        nargs=2,
        metavar=("FILE", "FILE"),
        help="a file of values for each class, one on a line; each sample takes the next",
    )
    parser.add_argument(
        "--names", nargs=2, metavar=("A", "B"), help="what to call the classes in the report"
    )
    parser.add_argument(
        "--expect",
        action="append",
        default=[],
        metavar="STATUS",
        help="end the run on any other HTTP status, exit status or start of a reply; repeatable",
    )
    parser.add_argument("--samples", type=int, default=samples, metavar="N", help=samples_help)
    parser.add_argument(
        "--timeout",
        metavar="TIME",
        help=f"limit on one sample (default {SAMPLE_TIMEOUT}), "
        f"and on a server's start (default {START_SECONDS}s)",
    )
    parser.add_argument("--stdin", metavar="FILE", help="the command's standard input")
    parser.add_argument(
        "--client",
        metavar="COMMAND",
        help="time this command, which has the {}; CMD is then its server",
    )
    parser.set_defaults(via={}, listens=None)

    group = parser.add_argument_group("a request to your own service")
    group.add_argument("--url", help="http:// or https://, or tcp:// or tls:// to send bare data")
    group.add_argument("--user", metavar="NAME:PASSWORD", help="HTTP basic authentication")
    group.add_argument("--header", action="append", metavar="'NAME: VALUE'", help="repeatable")
    group.add_argument("--method", help="default GET, or POST with data")
    body = group.add_mutually_exclusive_group()
    body.add_argument("--data", metavar="TEXT", help="the body")
    body.add_argument("--data-file", metavar="FILE", help="the body, from a file")
    group.add_argument("--sni", metavar="NAME", help="the TLS server name, if not the URL's")
    group.add_argument("--cacert", metavar="FILE", help="trust this certificate")
    group.add_argument("--insecure", action="store_true", help="accept any certificate")

    group = parser.add_argument_group("before each request, untimed")
    group.add_argument("--cookie", action="append", metavar="NAME=VALUE", help="repeatable")
    group.add_argument("--form", metavar="URL", help="fetch this page, and send its cookies back")
    group.add_argument(
        "--csrf",
        metavar="NAME",
        help="take this field or cookie from --form (default: --url); it replaces {csrf}, "
        "or else joins the form's data",
    )
    group.add_argument(
        "--greeting",
        action="append_const",
        const=re.compile(rb"\n"),
        dest="dialogue",
        help="tcp:// and tls://: wait for the server's first line",
    )
    group.add_argument(
        "--send",
        action="append",
        type=os.fsencode,
        dest="dialogue",
        metavar="TEXT",
        help="send this; repeat with --await, in the order of the dialogue",
    )
    group.add_argument(
        "--await",
        action="append",
        type=_pattern,
        dest="dialogue",
        metavar="REGEX",
        help="read until this matches",
    )


def _pattern(text: str) -> re.Pattern[bytes]:
    try:
        return re.compile(os.fsencode(text), re.MULTILINE)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from None


def check_options(args: argparse.Namespace) -> None:
    """Also reads the classes' values, and splits --client into its words."""
    args.values = Values.read(args.class_lists) if args.class_lists else Values.of(args.classes)
    args.classes = [each[0] for each in args.values.lists]
    if args.client is not None:
        # Beside a client, the URL only says where the server will listen.
        args.client, args.listens, args.url = _client_words(args), args.url, None
    if not args.url and not args.command and not args.client:
        raise UserError("nothing to time; give a command after --, or your service's --url")
    if args.samples is not None and not 1 <= args.samples <= MAX_SAMPLES:
        raise UserError(f"--samples {args.samples} is out of range; give 1 to {MAX_SAMPLES:,}")
    if args.url and args.stdin:
        raise UserError("--stdin is for a command; give a request its body with --data-file")
    for option in REQUEST_OPTIONS:
        if getattr(args, option) and not args.url:
            mend = "drop --client" if args.client else "add --url"
            raise UserError(f"--{option.replace('_', '-')} describes a request; {mend}")
    if args.dialogue and not args.url:
        raise UserError("--greeting, --send and --await describe a request; add --url")
    words = [*(args.client or args.command), args.stdin]
    if args.url:
        words = [args.url, args.user, args.method, args.data, args.data_file, args.sni]
        words += [args.form, *(args.header or []), *(args.cookie or [])]
        words += [os.fsdecode(step) for step in args.dialogue or [] if isinstance(step, bytes)]
    if not any(PLACEHOLDER in word for word in words if word):
        what = "request" if args.url else "client" if args.client else "command"
        raise UserError(
            f"both classes would be the same; write {PLACEHOLDER} in the {what} where the value "
            "of --classes goes"
        )


def _client_words(args: argparse.Namespace) -> list[str]:
    """A shell runs the client only if it has to, and then never sees a value as syntax."""
    try:
        words = shlex.split(args.client)
    except ValueError as error:
        raise UserError(f"--client: {error}; quote it as for a shell") from None
    if not words:
        raise UserError("--client is empty; give the command that talks to the server")
    unquoted = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\$`])*\"""", "", args.client)
    if not re.search(r"[|&;<>()$`~\n]|^\s*\w+=", unquoted):
        return words
    for value in (value for each in args.values.lists for value in each):
        if value and shlex.quote(value) != value:
            raise UserError(
                "--client needs a shell, to which a class's value has special characters; "
                """write sh -c 'SCRIPT' sh {}, with "$1" in the script"""
            )
    return ["sh", "-c", args.client]


def has_server(args: argparse.Namespace) -> bool:
    """Whether what is timed talks to a server, which CMD is if it is given."""
    return bool(args.url or args.client)


def timeout_ms(args: argparse.Namespace) -> int:
    ns = parse_time(args.timeout or SAMPLE_TIMEOUT, "--timeout")
    return min(math.ceil(ns / 1e6), MAX_TIMEOUT_MS)


def start_seconds(args: argparse.Namespace) -> float:
    return timeout_ms(args) / 1000 if args.timeout else START_SECONDS


def class_names(args: argparse.Namespace) -> tuple[str, str]:
    """The same value twice is a control, whose halves need names of their own."""
    is_unnamed = args.class_lists or masking.classes_are_secret(args)
    values = args.names or (("first", "second") if is_unnamed else args.classes)
    first, second = (
        value.encode(errors="backslashreplace").decode().strip() or "(empty)" for value in values
    )
    return first, f"{second} (again)" if first.lower() == second.lower() else second


def for_class(args: argparse.Namespace, value: str) -> argparse.Namespace:
    """The options with the placeholder filled in. Their command is the one to time."""

    def fill(item: object) -> object:
        if isinstance(item, list):
            return list(map(fill, item))
        if isinstance(item, bytes):
            return item.replace(PLACEHOLDER.encode(), os.fsencode(value))
        return item.replace(PLACEHOLDER, value) if isinstance(item, str) else item

    given = vars(args) | {"command": args.client or args.command}
    return argparse.Namespace(**{key: fill(item) for key, item in given.items()})
