# SPDX-License-Identifier: MIT
"""Streams of events: the module's, and those that the status pages show."""

import sys
import time
from collections.abc import Iterator
from typing import Any

from fixedtime.system import admin, processes

Event = dict[str, Any]

POLL_S = 0.25
POLL_WITH_MODULE_S = 1  # for rises, of which the module knows nothing
MODULE_NAME_SIZE = 63  # the module's events cut an interval's name here
RISE_FIELDS = ("budget_ns", "budget_now_ns", "raises")


def _listening(how: str) -> None:
    print(f"fixedtime: listening for events{how}", file=sys.stderr, flush=True)


def _bits_so_far(event: Event) -> float | None:
    process = processes.read(event["pid"])
    intervals = process.intervals if process else []
    named = (each for each in intervals if each.name[:MODULE_NAME_SIZE] == event["interval"])
    return max((each.late_call_bits for each in named), default=None)


class _Rises:
    """Tells of each rise once, though every process of a tree shows it."""

    def __init__(self, found: list[processes.Process]) -> None:
        self._seen = {(p.tree, each.name): each.raises for p in found for each in p.intervals}

    def since_last(self, found: list[processes.Process]) -> Iterator[Event]:
        before, self._seen = self._seen, {}
        for process in found:
            for interval in process.intervals:
                key = process.tree, interval.name
                known = self._seen.get(key, before.get(key, 0))
                self._seen[key] = max(known, interval.raises)
                if interval.raises > known:
                    where = {"interval": interval.name, "pid": process.tree}
                    figures = {name: getattr(interval, name) for name in RISE_FIELDS}
                    yield {"kind": "rise", **where, "count": interval.raises - known, **figures}


def from_module() -> Iterator[Event | None]:
    """Yields None after each quiet moment."""
    with admin.Connection() as connection:
        dropped = connection.status()["events_dropped"]
        events = connection.subscribe()
        rises, polled = _Rises(processes.read_all()), time.monotonic()
        _listening("")
        for event in events:
            if time.monotonic() - polled >= POLL_WITH_MODULE_S:
                yield from rises.since_last(processes.read_all())
                polled = time.monotonic()
            if event and (fresh := event.get("dropped", dropped) - dropped) > 0:
                print(
                    f"fixedtime: {fresh} events were dropped: over a quota, or read too late",
                    file=sys.stderr,
                )
                dropped += fresh
            if event and event["kind"] == "overtime":
                event["late_call_bits"] = _bits_so_far(event)
            yield event


def _changes(pid: int, was: processes.Interval | None, now: processes.Interval) -> Iterator[Event]:
    where = {"interval": now.name, "pid": pid}
    if (count := now.overtimes - (was.overtimes if was else 0)) > 0:
        event = {"kind": "overtime", **where, "count": count, "late_call_bits": now.late_call_bits}
        yield event | {"overruns": min(count, now.overruns - (was.overruns if was else 0))}
    if now.absorbs_because == "blocked" and not (was and was.absorbs_because == "blocked"):
        yield {"kind": "violation", **where, "count": 1}


def _by_name(found: list[processes.Process]) -> dict[tuple[int, str], processes.Interval]:
    return {(p.pid, each.name): each for p in found for each in p.intervals}


def from_status_pages() -> Iterator[Event | None]:
    """Likewise. It misses what a process did in the last moment before it exited."""
    found = processes.read_all()
    before, rises = _by_name(found), _Rises(found)
    _listening(" in the counters of processes, as the module is not loaded")
    while True:
        time.sleep(POLL_S)
        after = _by_name(found := processes.read_all())
        for key, interval in after.items():
            yield from _changes(key[0], before.get(key), interval)
        yield from rises.since_last(found)
        before = after
        yield None
