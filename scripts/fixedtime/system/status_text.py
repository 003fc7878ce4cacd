# SPDX-License-Identifier: MIT
"""The status as a table and as Prometheus text. Names come from other processes: they stay text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fixedtime.system.processes import Interval, Process
from fixedtime.units import format_time

Module = Mapping[str, Any] | None

COUNTERS = {
    "calls": "Protected calls.",
    "overtimes": "Calls that missed their deadline.",
    "violations": "Calls that blocked.",
    "refusals": "Calls that were refused.",
    "slow_exits": "Warm-mode calls that missed the no-miss time.",
    "overruns": "Overtimes whose own work was too long.",
    "stalled": "Overtimes that a stall caused.",
    "unheld": "Replies that may have left before the pad.",
}


def _flatten(entries: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in entries.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{name}.")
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
    causes = f"{interval.overruns} overran and {interval.stalled} stalled; " * bool(interval.stalls)
    return f"{causes}its late calls have shown at most {interval.late_call_bits:,.1f} bits"


def _notes(process: Process) -> Iterator[str]:
    yield from process.warnings
    for interval in process.intervals:
        for hook in interval.hooks:
            if hook.state == "pending":
                yield f"[{interval.name}] {hook.target} is pending: its code is not loaded"
        if interval.overtimes:
            yield f"[{interval.name}] {_lateness(interval)}"
        if aborts := [f"{count} {reason}" for reason, count in interval.aborts.items() if count]:
            yield f"[{interval.name}] aborts: {', '.join(aborts)}"


def table(module: Module, processes: Sequence[Process]) -> Iterator[str]:
    yield "module: loaded" if module is not None else "module: not loaded"
    yield from (f"  {line}" for line in _columns(list(_flatten(module or {})), 2))
    yield ""
    if not processes:
        yield "No protected process is running that this user may see."
        return
    shown = list(COUNTERS)[:4]
    rows: list[Sequence[object]] = [
        ["PID", "COMMAND", "STALLS", "INTERVAL", "LEVEL", "BUDGET", *map(str.upper, shown)]
    ]
    for process in processes:
        for interval in process.intervals:
            level = process.level if process.level == "profiling" else interval.level
            names = [process.pid, process.command, interval.stalls or "-", interval.name]
            names.append(level or process.level or "-")
            counts = [getattr(interval, name) for name in shown]
            rows.append([*names, format_time(interval.budget_ns), *counts])
    yield from _columns(rows, 5)
    for process in processes:
        yield from (printable(f"{process.pid}: {note}") for note in _notes(process))


def _family(
    name: str, kind: str, text: str, samples: Sequence[tuple[Mapping[str, object], float]]
) -> Iterator[str]:
    yield f"# HELP fixedtime_{name} {text}\n# TYPE fixedtime_{name} {kind}"
    for labels, value in samples:
        quoted = {key: re.sub(r'["\\]', r"\\\g<0>", printable(v)) for key, v in labels.items()}
        pairs = ",".join(f'{key}="{label}"' for key, label in quoted.items())
        yield f"fixedtime_{name}{'{' + pairs + '}' if pairs else ''} {value}"


def prometheus(module: Module, processes: Sequence[Process]) -> Iterator[str]:
    owners = [({"pid": p.pid, "command": p.command}, p) for p in processes]
    intervals = [(at | {"interval": i.name}, i) for at, p in owners for i in p.intervals]

    yield from _family(
        "module_loaded", "gauge", "1 with the module.", [({}, int(module is not None))]
    )
    for name, value in _flatten(module or {}):
        if isinstance(value, int | list):
            number = len(value) if isinstance(value, list) else int(value)
            metric = "module_" + re.sub(r"\W", "_", name)
            yield from _family(metric, "untyped", f"The module's {name}.", [({}, number)])
    for name, text in COUNTERS.items():
        counts = [(at, n) for at, i in intervals if (n := getattr(i, name)) is not None]
        yield from _family(f"{name}_total", "counter", text, counts)
    aborts = [(at | {"reason": r}, n) for at, i in intervals for r, n in i.aborts.items() if n]
    yield from _family("aborts_total", "counter", "Aborted transactions.", aborts)
    budgets = [(at, interval.budget_ns / 1e9) for at, interval in intervals]
    yield from _family("budget_seconds", "gauge", "The budget in force.", budgets)
    bits = [(at, interval.late_call_bits) for at, interval in intervals]
    yield from _family("late_call_bits", "gauge", "The most that late calls have shown.", bits)
    credits = [(at, int(interval.stalls == "credit")) for at, interval in intervals]
    yield from _family("credits_stalls", "gauge", "1 if stalls extend the deadline.", credits)
    pending = [(at, sum(hook.state == "pending" for hook in i.hooks)) for at, i in intervals]
    yield from _family("hooks_pending", "gauge", "Hooks whose code is not loaded.", pending)
    levels = [(at | {"level": process.level or "none"}, 1) for at, process in owners]
    yield from _family("level", "gauge", "The process's protection level.", levels)
    warnings = [(at, len(process.warnings)) for at, process in owners]
    yield from _family("warnings", "gauge", "Stale profiles, bad edits and the like.", warnings)
