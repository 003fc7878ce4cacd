# SPDX-License-Identifier: MIT
"""What protected the server during a run: its policy, its level and its counters."""

import contextlib
import os
import socket
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fixedtime import policy
from fixedtime.errors import UserError
from fixedtime.report import printable
from fixedtime.system import machine, processes

COUNTERS = ("calls", "overtimes", "violations", "refusals", "slow_exits", "unheld")
WEAKEST_FIRST = ("profiling", "padding", "isolation", "exclusive")
TCP_LISTEN = "0A"


@dataclass(frozen=True)
class Protection:
    policy: str | None = None
    level: str | None = None
    counters: dict[str, Counter[str]] | None = None  # by interval; None if none could be read
    warnings: tuple[str, ...] = ()  # those of "status"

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
    """Follows the processes that this one started, or else those that listen on the port."""

    def __init__(self, address: tuple[str, int], started_here: bool) -> None:
        self.address, self.started_here = address, started_here
        self.before = self._read()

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
        path = next((process.policy for process in found if process.policy), None)
        return Protection(path, level, counters, warnings)

    def _read(self) -> list[processes.Process]:
        pids = _descendants(os.getpid()) if self.started_here else _listeners(*self.address)
        return [process for pid in pids if (process := processes.read(pid)) and process.intervals]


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
    rows = (line.split() for kind in ("tcp", "tcp6") for line in _table(kind))
    sockets = {
        f"socket:[{row[9]}]"
        for row in rows
        if row[3] == TCP_LISTEN and row[1].endswith(f":{port:04X}")
    }
    pids = set()
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # it has ended, or is another user's
            for descriptor in (folder / "fd").iterdir():
                with contextlib.suppress(OSError):
                    if os.readlink(descriptor) in sockets:
                        pids |= {int(folder.name), *_descendants(int(folder.name))}
    yield from sorted(pids)


def _table(kind: str) -> list[str]:
    return machine.read(f"/proc/net/{kind}").splitlines()[1:]


def _is_local(host: str) -> bool:
    """Only an address of this machine can be bound."""
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        with socket.socket(family, kind) as probe:
            probe.bind(address)
    except OSError:
        return False
    return True
