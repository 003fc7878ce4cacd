# SPDX-License-Identifier: MIT
"""Run a command with the policy's functions protected.

Every hook is tried first, and the command does not start unless all can be
placed. The command then replaces this process, so its streams, signals and
exit status are its own. Every program that it starts stays protected; one that
cannot be, and that the policy is meant for, is stopped.

example:
  fixedtime run --policy sign.ini -- ./signer key.pem
"""

import argparse
import os
import signal
from pathlib import Path

from fixedtime import launch
from fixedtime.errors import UserError
from fixedtime.service import start_check


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--policy", metavar="FILE", required=True, help="the policy file")
    parser.add_argument(
        "--check", action="store_true", help="make the checks, but do not start the command"
    )
    parser.add_argument("command", metavar="-- CMD...", nargs=argparse.REMAINDER)


def is_called_by_an_old_drop_in(policy: str) -> bool:
    """Those of 0.1.0 ask for the checks as root, which would execute the service's files."""
    has_hooks = launch.HELPER in os.getenv("LD_PRELOAD", "") or "FIXEDTIME_RUNTIMES" in os.environ
    return has_hooks and not os.geteuid() and os.getenv("FIXEDTIME_POLICY") == policy


def run(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if args.check and is_called_by_an_old_drop_in(args.policy):
        raise UserError(start_check.OLD_DROP_IN)
    env = launch.environment(args.policy, command)
    if args.check:
        return 0
    # Python ignores these, and an ignored signal stays so across exec.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    if "LD_PRELOAD" in env:
        # As the helper reads it: /proc may be that of an outer PID namespace.
        own = Path("/proc/self")
        env["FIXEDTIME_MAIN"] = own.resolve().name if own.exists() else str(os.getpid())
    os.execvpe(command[0], command, env)
