# SPDX-License-Identifier: MIT
"""Show rises of a budget, overtimes and violations as they happen.

  rise       calls overran, so all calls now get a longer budget
  overtime   a call was late: its work overran, or it met a stall
  violation  the work blocked inside its interval
  unheld     a crash, a stop or an exit was not hidden up to the deadline
  broken     a promise of the exclusive level failed

No event carries a call's duration. With the module this needs root. Without it,
the counters of your own processes are read four times a second, which shows
rises, overtimes, and each interval that has taken to blocking.
"""

import argparse
import json
import math
import time

from fixedtime.errors import UserError
from fixedtime.system import admin, events, status_text
from fixedtime.units import format_time

ADVICE = {
    "violation": "it blocked; move the wait out of the interval, or budget for it",
    "unheld": 'the budget is over a cap in "fixedtime settings", or the quota is spent',
    "broken": "it left its CPU or its colours",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object for each line")
    parser.add_argument("--count", type=int, metavar="N", help="exit after N events")
    parser.add_argument("--seconds", type=float, metavar="S", help="exit after S seconds")


def lateness(event: events.Event) -> str:
    overruns, bits = event.get("overruns"), event.get("late_call_bits")
    parts = []
    if overruns:
        parts.append(f"{overruns} overran")
    if overruns is not None and overruns < event["count"]:
        parts.append(f"{event['count'] - overruns} stalled")
    if bits is not None:
        parts.append(f"at most {bits:,.1f} bits shown so far")
    return "; ".join(parts)


def rise(event: events.Event) -> str:
    now, first = format_time(event["budget_now_ns"]), format_time(event["budget_ns"])
    return f"the budget is {now} now, and was set to {first}; if that lasts, profile again"


def describe(event: events.Event) -> str:
    clock, kind = time.strftime("%H:%M:%S"), event["kind"]
    if kind == "lost":
        return f"{clock} lost: events came faster than they were read"
    explain = {"overtime": lateness, "rise": rise}.get(kind)
    advice = explain(event) if explain else ADVICE.get(kind)
    return (
        f"{clock} {kind} [{status_text.printable(event['interval'])}]"
        + (f" x{event['count']}" if event["count"] > 1 else "")
        + "".join(f" {name} {event[name]}" for name in ("pid", "tid", "uid") if name in event)
        + (f": {advice}" if advice else "")
    )


def run(args: argparse.Namespace) -> int:
    for option in "count", "seconds":
        if (value := getattr(args, option)) is not None and not value > 0:
            raise UserError(f"--{option} is {value}; give a number above 0")
    left = args.count or math.inf

    end = None
    for event in events.from_module() if admin.SYSFS.exists() else events.from_status_pages():
        end = end or time.monotonic() + (args.seconds or math.inf)
        if event:
            print(json.dumps(event) if args.json else describe(event), flush=True)
            left -= 1
        if not left or time.monotonic() >= end:
            break
    return 0
