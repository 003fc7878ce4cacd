# SPDX-License-Identifier: MIT
"""Show overtimes and violations as they happen.

  overtime   a call outlasted its budget
  violation  the work blocked inside its interval
  unheld     a crash, a stop or an exit was not hidden up to the deadline
  broken     a promise of the exclusive level failed

No event carries a duration. Needs the module, and root. Without the module,
"fixedtime status" still counts overtimes.
"""

import argparse
import json
import math
import sys
import time
from typing import Any

from fixedtime.errors import UserError
from fixedtime.system import admin

ADVICE = {
    "overtime": "raise the budget, or profile again",
    "violation": "it blocked; move the wait out of the interval, or budget for it",
    "unheld": 'the budget is over a cap in "fixedtime settings", or the quota is spent',
    "broken": "it left its CPU or its colours",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object for each line")
    parser.add_argument("--count", type=int, metavar="N", help="exit after N events")
    parser.add_argument("--seconds", type=float, metavar="S", help="exit after S seconds")


def describe(event: dict[str, Any]) -> str:
    clock, kind = time.strftime("%H:%M:%S"), event["kind"]
    if kind == "lost":
        return f"{clock} lost: events came faster than they were read"
    return (
        f"{clock} {kind} [{event['interval']}]"
        + (f" x{event['count']}" if event["count"] > 1 else "")
        + f" pid {event['pid']} tid {event['tid']} uid {event['uid']}"
        + (f": {ADVICE[kind]}" if kind in ADVICE else "")
    )


def run(args: argparse.Namespace) -> int:
    for option in "count", "seconds":
        if (value := getattr(args, option)) is not None and not value > 0:
            raise UserError(f"--{option} is {value}; give a number above 0")
    left = args.count or math.inf

    with admin.Connection() as connection:
        dropped = connection.status()["events_dropped"]
        events = connection.subscribe()
        end = time.monotonic() + (args.seconds or math.inf)
        print("fixedtime: listening for events", file=sys.stderr, flush=True)
        for event in events:
            if event:
                if (fresh := event.get("dropped", dropped) - dropped) > 0:
                    print(
                        f"fixedtime: {fresh} events were dropped: over a quota, or read too late",
                        file=sys.stderr,
                    )
                    dropped += fresh
                print(json.dumps(event) if args.json else describe(event), flush=True)
                left -= 1
            if not left or time.monotonic() >= end:
                break
    return 0
