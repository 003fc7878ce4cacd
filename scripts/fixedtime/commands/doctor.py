# SPDX-License-Identifier: MIT
"""Say what this machine can promise, and how to mend each gap.

Run it as the user whose program will be protected: access and limits are that
user's. The mends are commands for root.
"""

import argparse
import json
from dataclasses import asdict

from fixedtime.doctor import checks, colour, exclusive, resctrl

PROMISES = {
    "padding": "completion time does not depend on the secret",
    "isolation": "padded, with interrupts accounted for and the core cleansed between users",
    "exclusive": "isolated, and also pinned, real-time, locked in memory and partitioned in the L3",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--partition",
        metavar="USER",
        help="as root, give USER its own ways of the L3 until the next boot, and check nothing",
    )


def run(args: argparse.Namespace) -> int:
    if args.partition is not None:
        done = resctrl.set_up(args.partition)
        print(json.dumps({"partition": done}) if args.json else done)
        return 0
    results = [*checks.run_all(), *exclusive.run_all(), *colour.run_all()]
    level = checks.level(results)
    if args.json:
        print(json.dumps({"level": level, "checks": [asdict(c) for c in results]}, indent=2))
        return 0
    print(f"level: {level} ({PROMISES[level]})")
    for group in ("isolation", "exclusive", None):
        members = [check for check in results if check.needed_for == group]
        if members:
            print(f"\nfor {group}:" if group else "\nalso:")
        for check in members:
            print(f"  {'ok' if check.ok else 'NO'}  {check.name}: {check.detail}")
            for command in () if check.ok else check.mend:
                print(f"        # {command}")
    return 0
