# SPDX-License-Identifier: MIT
"""What protected the server during a run: its policy, its level and its counters."""

import contextlib
import os
import re
import socket
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fixedtime import policy
from fixedtime.errors import UserError
from fixedtime.report import printable
from fixedtime.system import machine, processes

COUNTERS = ("calls", "overtimes", "violations", "refusals", "slow_exits", "unheld", "raises")
WEAKEST_FIRST = ("profiling", "padding", "isolation", "exclusive")
TCP_LISTEN, UNIX_LISTEN = "0A", "00010000"


@dataclass(frozen=True)
class Protection:
    policy: str | None = None
    level: str | None = None
    counters: dict[str, Counter[str]] | None = None  # by interval; None if none could be read
    warnings: tuple[str, ...] = ()  # those of "status", and the library's in the server's output
    budgets: dict[str, tuple[int, int]] = field(default_factory=dict)  # as written, and in force
    # The library warns of both, but a server may keep its log out of our sight.
    has_blocked: bool = False  # in an interval that was not meant to absorb stalls
    has_risen: bool = False

    def as_record(self) -> dict[str, Any]:
        described = None
        if self.policy:
            described = {"path": self.policy, "text": None}
            with contextlib.suppress(UserError, OSError):  # it may lie in another root
                described["text"] = policy.canonical(policy.load(self.policy, need_budgets=False))
        return {"policy": described, "level": self.level, "counters": self.counters}

    def lines(self) -> Iterator[str]:
        if self.policy or self.level:
            level = f", at level {self.level}" if self.level else ""
            yield f"protected by {printable(self.policy or 'its own code')}{level}"
        yield from self.counter_lines()

    def counter_lines(self) -> Iterator[str]:
        for name, counts in (self.counters or {}).items():
            shown = (key for key in COUNTERS if counts[key] or key in ("calls", "overtimes"))
            yield f"[{printable(name)}] " + ", ".join(f"{counts[key]:,} {key}" for key in shown)

    @property
    def unheld(self) -> int:
        return sum(counts["unheld"] for counts in (self.counters or {}).values())

    @property
    def is_idle(self) -> bool:
        return bool(self.counters) and not any(c["calls"] for c in (self.counters or {}).values())


class Watch:
    """Follows the processes that listen on an address, or else those that this one started."""

    def __init__(self, address: tuple[str, int] | None) -> None:
        self.address = address
        self.before = self._read()

    def may_pad_after_reply(self, own_policy: str | None) -> bool:
        """As `until = reply` does. Of a server that is out of our sight, we must assume so."""
        if self.address and not any(_listeners(*self.address)):
            return True
        # One that we did not start may pass its requests on to any other.
        found = processes.read_all() if self.address else self.before
        paths = {own_policy, *(process.policy for process in found)}
        return any(_may_hold_replies(path) for path in paths if path)

    def finish(self) -> Protection:
        found = self._read()
        if not found:
            return Protection()
        earlier = {(p.pid, each.name): each for p in self.before for each in p.intervals}
        counters: dict[str, Counter[str]] = {}
        for process in found:
            for interval in process.intervals:
                old = earlier.get((process.pid, interval.name))
                gained = {key: getattr(interval, key) - getattr(old, key, 0) for key in COUNTERS}
                counters.setdefault(interval.name, Counter()).update(gained)
        levels = {process.level for process in found}
        level = next((each for each in WEAKEST_FIRST if each in levels), None)
        warnings = tuple(dict.fromkeys(text for process in found for text in process.warnings))
        path = _policy_of(found)
        budgets = {
            each.name: (each.budget_ns, each.budget_now_ns)
            for process in found
            for each in process.intervals
        }
        intervals = [each for process in found for each in process.intervals]
        has_blocked = any(each.absorbs_because == "blocked" for each in intervals)
        has_risen = any(each.raises or each.budget_now_ns > each.budget_ns for each in intervals)
        return Protection(path, level, counters, warnings, budgets, has_blocked, has_risen)

    def _read(self) -> list[processes.Process]:
        pids = _listeners(*self.address) if self.address else _descendants(os.getpid())
        return [process for pid in pids if (process := processes.read(pid)) and process.intervals]


def _policy_of(found: list[processes.Process]) -> str | None:
    return next((process.policy for process in found if process.policy), None)


def _may_hold_replies(path: str) -> bool:
    try:
        sections = policy.load(path, need_budgets=False)
    except (UserError, OSError):  # it may lie in another root
        return True
    return any(each.get("until") == "reply" for each in sections.values())


def wakings() -> Counter[str]:
    """How often each thread of the processes that this one started has slept."""
    found = Counter[str]()
    for pid in _descendants(os.getpid()):
        with contextlib.suppress(OSError):  # it has ended
            for thread in os.listdir(f"/proc/{pid}/task"):
                status = machine.read(f"/proc/{pid}/task/{thread}/status")
                found[thread] = sum(map(int, re.findall(r"ctxt_switches:\s*(\d+)", status)))
    return found


def family_listens(or_unix: bool) -> bool:
    """Whether a process that this one started has a listening socket."""
    inodes = [row[9] for row in _table("tcp") + _table("tcp6") if row[3] == TCP_LISTEN]
    inodes += [row[6] for row in _table("unix") if or_unix and row[3] == UNIX_LISTEN]
    return any(_holds(pid, inodes) for pid in _descendants(os.getpid()))


def _holds(pid: int, inodes: list[str]) -> bool:
    with contextlib.suppress(OSError):  # it has ended, or is another user's
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                link = os.readlink(descriptor)
                if link.startswith("socket:[") and link[8:-1] in inodes:
                    return True
    return False


def _descendants(pid: int) -> Iterator[int]:
    with contextlib.suppress(OSError):  # it has ended
        for thread in os.listdir(f"/proc/{pid}/task"):
            for child in map(int, machine.read(f"/proc/{pid}/task/{thread}/children").split()):
                yield child
                yield from _descendants(child)


def _listeners(host: str, port: int) -> Iterator[int]:
    """Those that hold the listening socket, and their children, which may have closed it."""
    if not _is_local(host):
        return
    rows = _table("tcp") + _table("tcp6")
    inodes = [row[9] for row in rows if row[3] == TCP_LISTEN and row[1].endswith(f":{port:04X}")]
    holders = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    holders = [pid for pid in holders if _holds(pid, inodes)]
    yield from sorted({pid for holder in holders for pid in (holder, *_descendants(holder))})


def _table(kind: str) -> list[list[str]]:
    return [line.split() for line in machine.read(f"/proc/net/{kind}").splitlines()[1:]]


def _is_local(host: str) -> bool:
    """Only an address of this machine can be bound."""
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        with socket.socket(family, kind) as probe:
            probe.bind(address)
    except OSError:
        return False
    return True
