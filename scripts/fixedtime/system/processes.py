# SPDX-License-Identifier: MIT
"""Reads the status pages of protected processes. /proc admits only their owner and root."""

import contextlib
import ctypes
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fixedtime import native, policy
from fixedtime.errors import UserError
from fixedtime.native import decode
from fixedtime.system import leakage, machine, pages

PAGE_NAME = "/memfd:fixedtime-status (deleted)"
MAPPING = re.compile(
    rb"^([0-9a-f]+)-[0-9a-f]+(?: +\S+){4} +%b$" % re.escape(PAGE_NAME.encode()), re.M
)
PAGE_SIZE = ctypes.sizeof(pages.StatusPage)


@dataclass
class Hook:
    target: str
    state: str
    build_id: str
    live_in_tree: bool = False  # in this process or a relative; only read_all() tells


@dataclass(frozen=True)
class Interval:
    name: str
    level: str | None  # the lowest at which a call has run
    budget_ns: int
    budget_now_ns: int  # after any rise
    raises: int
    calls: int
    overtimes: int
    violations: int
    refusals: int
    slow_exits: int
    aborts: dict[str, int]
    hooks: list[Hook]
    stalls: str | None  # the rule in force: "credit" or "absorb"
    absorbs_because: str | None
    overruns: int  # the overtimes whose own work was too long
    stalled: int  # the other overtimes
    late_call_bits: float
    unheld: int  # replies that may have left before the pad, under until = reply


@dataclass
class Process:
    pid: int
    command: str
    level: str | None  # "profiling" is no protection
    policy: str | None
    intervals: list[Interval]
    warnings: list[str]
    tree: int = 0  # its first ancestor under the same policy, or itself; only read_all() tells


@contextlib.contextmanager
def _pinned(path: Path | bytes, least_size: int) -> Iterator[str]:
    """A name for the file that cannot be redirected, or OSError if it is no regular file.

    Root follows paths that any user's process chooses, and merely opening a device can act on it.
    """
    descriptor = os.open(path, os.O_PATH)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode) or status.st_size < least_size:
            raise OSError("not a regular file of that size")
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)


def _places(folder: Path) -> Iterator[tuple[Path, int]]:
    """Files and offsets that hold the page. A daemon may have closed its descriptor."""
    try:
        mapped = MAPPING.search((folder / "maps").read_bytes())
    except OSError:
        return
    if not mapped:
        return
    with contextlib.suppress(OSError):
        for descriptor in (folder / "fd").iterdir():
            with contextlib.suppress(OSError):
                if os.readlink(descriptor) == PAGE_NAME:
                    yield descriptor, 0
    yield folder / "mem", int(mapped[1], 16)


def _read_page(folder: Path) -> pages.StatusPage | None:
    for path, offset in _places(folder):
        with (
            contextlib.suppress(OSError, ValueError, OverflowError),
            _pinned(path, 0 if offset else PAGE_SIZE) as name,
        ):
            descriptor = os.open(name, os.O_RDONLY | os.O_NONBLOCK)
            try:
                content = os.pread(descriptor, PAGE_SIZE, offset)
            finally:
                os.close(descriptor)
            page = pages.StatusPage.from_buffer_copy(content)
            if page.magic == pages.STATUS_MAGIC:
                native.core().ft_status_refresh(ctypes.byref(page))
                return page
    return None


def _interval(page: pages.StatusPage, index: int, hooks: list[pages.HookRecord]) -> Interval:
    counters = page.intervals[index]
    calls = sum(shard[index] for shard in page.calls)
    stalls, because = pages.STALL_RULES.get(counters.rule, (None, None))
    overruns = min(counters.overruns, counters.overtimes)
    return Interval(
        name=decode(counters.name),
        level=pages.LEVELS.get(counters.level),
        budget_ns=counters.budget_ns,
        budget_now_ns=counters.budget_now_ns,
        raises=counters.raises,
        calls=calls,
        overtimes=counters.overtimes,
        violations=counters.violations,
        refusals=counters.refusals,
        slow_exits=counters.slow_exits,
        aborts=dict(zip(pages.ABORTS, counters.aborts, strict=True)),
        hooks=[
            Hook(decode(hook.target), pages.HOOK_STATES[hook.state], decode(hook.build_id))
            for hook in hooks
            if hook.section == counters.name
        ],
        stalls=stalls,
        absorbs_because=because,
        overruns=overruns,
        stalled=counters.overtimes - overruns,
        late_call_bits=leakage.late_call_bits(calls, counters.overtimes, counters.highest_rung),
        unheld=counters.unheld,
    )


def _stale_profiles(page: pages.StatusPage) -> Iterator[str]:
    try:
        with _pinned(page.policy, 1) as path:
            sections = policy.load(path, need_budgets=False)
    except (UserError, OSError):
        return  # the process reports a bad policy itself; this one may be in another root
    for name, section in sections.items():
        cpu, builds = section.get("profiled_cpu"), section.get("profiled_builds")
        if cpu and cpu != machine.cpu():
            yield f"[{name}] was profiled on another CPU, {cpu}; profile it here"
        if builds and set(pages.builds(page.hooks, name.encode())) - set(builds.split()):
            yield f"[{name}] was profiled for another build of its code; profile it again"


def read(pid: int) -> Process | None:
    folder = Path("/proc", str(pid))
    page = _read_page(folder)
    if page is None:
        return None
    hooks, count = pages.written(page.hooks), min(page.interval_count, pages.MAX_INTERVALS)
    intervals = [_interval(page, index, hooks) for index in range(count)]
    # Before its first call, a process has the level that its threads found.
    levels = [page.intervals[index].level for index in range(count)]
    level = pages.LEVELS.get(min(filter(None, levels), default=page.level))

    warnings = list(_stale_profiles(page)) if page.policy else []
    warnings += [
        f"[{interval.name}] cannot call clock_gettime or getrusage, so it absorbs stalls; allow "
        'those calls, or set stalls = absorb and run "fixedtime profile"'
        for interval in intervals
        if interval.absorbs_because == "blind"
    ]
    warnings += [
        f"[{interval.name}] may not have held {interval.unheld:,} of its replies; hook a function "
        "of the thread that writes them, or hold them in nginx"
        for interval in intervals
        if interval.unheld
    ]
    if page.reload_error:
        warnings.append(f"{decode(page.reload_error)}; the old budgets stay in force")
    return Process(
        pid=pid,
        command=machine.read(folder / "comm"),
        level="profiling" if page.profiling else level,
        policy=decode(page.policy) or None,
        intervals=intervals,
        warnings=warnings,
    )


def _ancestors(pid: int) -> Iterator[int]:
    while parent := re.search(r"^PPid:\s*([1-9]\d*)", machine.read(f"/proc/{pid}/status"), re.M):
        yield (pid := int(parent[1]))


def read_all() -> list[Process]:
    """A hook that a master never loads is no gap if its workers have it, so trees are judged."""
    pids = sorted(int(name) for name in os.listdir("/proc") if name.isdigit())
    found = {pid: process for pid in pids if (process := read(pid))}
    for process in found.values():
        line = [each for each in _ancestors(process.pid) if each in found]
        kin = [each for each in line if found[each].policy == process.policy]
        process.tree = kin[-1] if kin else process.pid
    hooks = [(p.tree, hook) for p in found.values() for i in p.intervals for hook in i.hooks]
    live = {(tree, hook.target) for tree, hook in hooks if hook.state == "live"}
    for tree, hook in hooks:
        hook.live_in_tree = (tree, hook.target) in live
    return [process for process in found.values() if process.intervals]
