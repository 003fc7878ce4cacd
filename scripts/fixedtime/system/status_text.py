# SPDX-License-Identifier: MIT
"""The status as a table. Names come from other processes: they stay text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fixedtime.system.processes import Interval, Process
from fixedtime.units import format_time

Module = Mapping[str, Any] | None

COUNTERS = ("calls", "overtimes", "violations", "refusals")


def flatten(entries: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in entries.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def printable(text: object) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def _columns(rows: Sequence[Sequence[object]], numeric_from: int) -> Iterator[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(
            cell.rjust(width) if place >= numeric_from else cell.ljust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()


def _lateness(interval: Interval) -> str:
    causes = f"{interval.overruns} overran and {interval.stalled} stalled; "
    return f"{causes}its late calls have shown at most {interval.late_call_bits:,.1f} bits"


def _rises(interval: Interval) -> str:
    times = "once" if interval.raises == 1 else f"{interval.raises:,} times"
    if interval.budget_now_ns <= interval.budget_ns:
        return f"its budget has risen {times}, and has fallen back"
    return (
        f"its budget has risen {times}, from {format_time(interval.budget_ns)} to "
        f"{format_time(interval.budget_now_ns)} now; if that lasts, profile again"
    )


def _notes(process: Process) -> Iterator[str]:
    yield from process.warnings
    if process.level == "exclusive":
        yield "its shared mappings are not coloured, and stay observable"
    for interval in process.intervals:
        for hook in interval.hooks:
            if not hook.live_in_tree:
                yield f"[{interval.name}] {hook.target} is pending: its code is not loaded"
        if interval.absorbs_because == "blocked":
            yield (
                f"[{interval.name}] has blocked, so it absorbs stalls until that stops; if it "
                'goes on, set stalls = absorb and run "fixedtime profile"'
            )
        if interval.raises:
            yield f"[{interval.name}] {_rises(interval)}"
        if interval.overtimes:
            yield f"[{interval.name}] {_lateness(interval)}"
        if aborts := [f"{count} {reason}" for reason, count in interval.aborts.items() if count]:
            yield f"[{interval.name}] aborts: {', '.join(aborts)}"


def table(module: Module, processes: Sequence[Process]) -> Iterator[str]:
    yield "module: loaded" if module is not None else "module: not loaded"
    yield from (f"  {line}" for line in _columns(list(flatten(module or {})), 2))
    yield ""
    if not processes:
        yield "No protected process is running that this user may see."
        return
    rows: list[Sequence[object]] = [
        ["PID", "COMMAND", "STALLS", "INTERVAL", "LEVEL", "BUDGET", *map(str.upper, COUNTERS)]
    ]
    for process in processes:
        for interval in process.intervals:
            level = process.level if process.level == "profiling" else interval.level
            names = [process.pid, process.command, interval.stalls or "-", interval.name]
            names.append(level or process.level or "-")
            counts = [getattr(interval, name) for name in COUNTERS]
            rows.append([*names, format_time(interval.budget_now_ns), *counts])
    yield from _columns(rows, 5)
    for process in processes:
        yield from (printable(f"{process.pid}: {note}") for note in _notes(process))
