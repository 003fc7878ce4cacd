# SPDX-License-Identifier: MIT
"""Check that a service is about to start protected. For the drop-in of "enable".

Looks at the environment that systemd has really given the unit, and tries the
hooks as "run --check" does, but never as root. It does not start the command.
"""

import argparse
import sys
from pathlib import Path

from fixedtime.errors import UserError
from fixedtime.service import start_check


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--policy", type=Path, metavar="FILE", required=True, help="the policy")
    parser.add_argument("command", metavar="-- CMD...", nargs=argparse.REMAINDER)


def run(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise UserError("no command given; put it after --")
    if reason := start_check.run(args.policy, command):
        print(f"the hooks are left for the service itself to try: {reason}", file=sys.stderr)
    return 0
