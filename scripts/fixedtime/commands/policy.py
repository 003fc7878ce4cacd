# SPDX-License-Identifier: MIT
"""Check a policy file.

"fixedtime policy check FILE" prints the policy as understood, in one canonical
form with the defaults filled in, or the line at fault.
"""

import argparse

from fixedtime import policy


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["check"])
    parser.add_argument("file", metavar="FILE")


def run(args: argparse.Namespace) -> int:
    print(policy.canonical(policy.load(args.file)), end="")
    return 0
