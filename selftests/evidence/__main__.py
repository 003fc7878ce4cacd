# SPDX-License-Identifier: MIT
"""Runs the leak matrix, and prints the tables that docs/results.md holds.

It takes about a quarter of an hour, and needs an otherwise idle machine. Each cell is
judged once. Exit status: 0 no leak in any, 1 a leak, 2 bad usage, 3 inconclusive.
"""

import argparse
import platform
import signal
import sys

from evidence import long_run, sampling, table
from evidence.cells import GROUPS
from fixedtime import native
from fixedtime.errors import UserError
from fixedtime.judge import ALPHA, Verdict
from fixedtime.system import machine, pages
from harness import results_page


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/evidence", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}")
    parser.add_argument("--only", default="", metavar="TEXT", help="the cells with this in a name")
    parser.add_argument("--list", action="store_true", help="name the cells, and run none")
    parser.add_argument(
        "--long", action="store_true", help="only the short loop, for 600 million calls"
    )
    parser.add_argument("--publish", action="store_true", help="also write docs/results.md")
    args = parser.parse_args()
    if args.publish and (args.only or args.list or args.long):
        parser.error("--publish writes whole groups, so it takes no other option")
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"there is no group {min(unknown)!r}; choose from {', '.join(GROUPS)}")
    if args.long and (args.groups or args.only or args.list):
        parser.error("--long runs one cell of its own, so it takes no other argument")
    return args


def main(args: argparse.Namespace) -> int:
    groups = {
        name: [cell for cell in GROUPS[name]() if args.only in cell.name]
        for name in args.groups or GROUPS
    }
    cells = [cell for group in groups.values() for cell in group]
    if not cells:
        raise UserError(f"no cell has {args.only!r} in its name; see --list")
    if args.list:
        print(*(cell.name for cell in cells), sep="\n")
        return 0

    level = pages.LEVELS.get(native.core().ft_probe_level())
    print(f"{machine.cpu()}, Linux {platform.release()}, level `{level}`, α = {ALPHA:g}.")
    verdicts = [long_run.report()] if args.long else []
    for name, group in {} if args.long else groups.items():
        if group:
            print(f"\n### {name.capitalize()}\n\n{table.header()}", flush=True)
        lines = [table.header()]
        for cell in group:
            if not sys.stdout.isatty():
                print(f"[{len(verdicts) + 1}/{len(cells)}] {cell.name}", file=sys.stderr)
            row = table.row(cell, sampling.measure(cell))
            verdicts.append(row.verdict)
            lines.append(table.markdown(row.cells))
            print(lines[-1], flush=True)
        if args.publish:
            results_page.publish({name: "\n".join(lines)})
    worst = (each for each in (Verdict.LEAK, Verdict.INCONCLUSIVE) if each in verdicts)
    return next(worst, Verdict.NO_LEAK).exit_status


try:
    sys.exit(main(parse()))
except KeyboardInterrupt:
    sys.exit(128 + signal.SIGINT)
except UserError as error:
    print(f"evidence: {error}", file=sys.stderr)
    sys.exit(2)
