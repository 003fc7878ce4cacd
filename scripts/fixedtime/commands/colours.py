# SPDX-License-Identifier: MIT
"""Withhold cache colours from the system for the exclusive level, or give them back.

A reservation lasts until the module is unloaded. To make it early in each boot,
when most pages can be had, write "options fixedtime reserve_colours=K" in
/etc/modprobe.d/fixedtime.conf. Needs the module, and root.
"""

import argparse
import os
import sys
from typing import Any

from fixedtime.errors import UserError
from fixedtime.system import admin, device, layouts

PAGE = 4096
SETTING = "reserve_colours"


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    reserve = actions.add_parser("reserve", help="withhold K colours, and their share of memory")
    reserve.add_argument("count", type=int, metavar="K", help="how many colours in all")
    reserve.add_argument("-y", "--yes", action="store_true", help="do not ask first")
    actions.add_parser("release", help="give every colour back")


def mebibytes(pages: int) -> str:
    return f"{pages * PAGE / 2**20:,.0f} MiB"


def cost(count: int, total: int, memory_pages: int) -> str:
    # Reserved colours come first in each cycle, so the largest aligned block is its second half.
    return (
        f"Reserving {count} of {total} colours takes {mebibytes(memory_pages * count // total)} "
        f"of {mebibytes(memory_pages)} of memory, and {count / total:.1%} of the L3 cache, "
        "from the system.\n"
        f"Huge pages, and other contiguous allocations above {total // 2 * PAGE // 1024} KiB, "
        "will mostly fail until the colours are released."
    )


def confirmed() -> bool:
    try:
        return input("Go on? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


def summary(colours: dict[str, Any]) -> str:
    ours = colours["pages_held"] + colours["pages_lent"]
    outstanding = colours["pages_outstanding"]
    return (
        f"{len(colours['reserved'])} colours are reserved: the module has {mebibytes(ours)}, "
        f"{ours / max(ours + outstanding, 1):.1%} of their pages. "
        f"{outstanding:,} pages are in other hands, and are taken as they come free."
    )


def reserve(connection: admin.Connection, count: int, ask: bool) -> int:
    status = connection.status()
    total = status["colours"]["total"]
    if not ((info := device.info()) and info.features & layouts.FIXEDTIME_FEATURE_COLOURS):
        raise UserError(
            f"page colouring is off: the module lacks {', '.join(status['missing_hooks'])}; "
            "use a kernel that has it, or for l3_geometry set the parameter colour_count"
        )
    if not 1 <= count <= total // 2:
        raise UserError(f"cannot reserve {count} of {total} colours; give 1 to {total // 2}")
    if count != len(status["colours"]["reserved"]):
        print(cost(count, total, os.sysconf("SC_PHYS_PAGES")), flush=True)
        if ask and not confirmed():
            print("Nothing was changed.")
            return 1
        if sys.stderr.isatty():
            print("Moving pages out of the way...", file=sys.stderr)
        connection.set(SETTING, count)
    print(summary(connection.status()["colours"]))
    return 0


def release(connection: admin.Connection) -> int:
    colours = connection.status()["colours"]
    if not colours["reserved"]:
        print("No colour is reserved.")
        return 0
    connection.set(SETTING, 0)
    pages = colours["pages_held"] + colours["pages_lent"]
    print(f"Released {len(colours['reserved'])} colours, and {mebibytes(pages)}.")
    return 0


def run(args: argparse.Namespace) -> int:
    with admin.Connection() as connection:
        if args.action == "release":
            return release(connection)
        return reserve(connection, args.count, sys.stdin.isatty() and not args.yes)
