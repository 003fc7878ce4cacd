# SPDX-License-Identifier: MIT
"""The status as Prometheus metrics. monitoring/alerts.yml has the rules that read them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from prometheus_client import Metric, generate_latest

from fixedtime.system.processes import Process
from fixedtime.system.status_text import Module, flatten, printable

COUNTERS = {
    "calls": "Protected calls.",
    "raises": "Rises of the budget, which the processes of a service share.",
    "overtimes": "Calls that missed their deadline.",
    "violations": "Calls that blocked.",
    "refusals": "Calls that were refused.",
    "slow_exits": "Warm-mode calls that missed the no-miss time.",
    "overruns": "Overtimes whose own work was too long.",
    "stalled": "Overtimes that a stall caused.",
    "unheld": "Replies that may have left before the pad.",
}


def _family(
    name: str, kind: str, text: str, samples: Iterable[tuple[Mapping[str, object], float]]
) -> Metric:
    family = Metric(f"fixedtime_{name}", text, kind)
    for labels, value in samples:
        shown = {key: printable(label) for key, label in labels.items()}
        family.add_sample(family.name + "_total" * (kind == "counter"), shown, value)
    return family


def _families(module: Module, processes: Sequence[Process]) -> Iterator[Metric]:
    owners = [({"pid": p.pid, "command": p.command}, p) for p in processes]
    intervals = [(at | {"interval": i.name}, i) for at, p in owners for i in p.intervals]

    yield _family("module_loaded", "gauge", "1 with the module.", [({}, module is not None)])
    for name, value in flatten(module or {}):
        if isinstance(value, int | list):
            number = len(value) if isinstance(value, list) else value
            metric = "module_" + re.sub(r"\W", "_", name)
            yield _family(metric, "unknown", f"The module's {name}.", [({}, number)])
    for name, text in COUNTERS.items():
        yield _family(name, "counter", text, [(at, getattr(i, name)) for at, i in intervals])
    aborts = [(at | {"reason": r}, n) for at, i in intervals for r, n in i.aborts.items() if n]
    yield _family("aborts", "counter", "Aborted transactions.", aborts)
    budgets = [(at, interval.budget_ns / 1e9) for at, interval in intervals]
    yield _family("budget_seconds", "gauge", "The budget that was set.", budgets)
    budgets = [(at, interval.budget_now_ns / 1e9) for at, interval in intervals]
    yield _family("budget_now_seconds", "gauge", "The budget in force.", budgets)
    bits = [(at, interval.late_call_bits) for at, interval in intervals]
    yield _family("late_call_bits", "gauge", "The most that late calls have shown.", bits)
    credits = [(at, interval.stalls == "credit") for at, interval in intervals]
    yield _family("credits_stalls", "gauge", "1 if stalls extend the deadline.", credits)
    pending = [(at, sum(not hook.live_in_tree for hook in i.hooks)) for at, i in intervals]
    yield _family("hooks_pending", "gauge", "Hooks that no process of the tree has.", pending)
    levels = [(at | {"level": process.level or "none"}, 1) for at, process in owners]
    yield _family("level", "gauge", "The process's protection level.", levels)
    warnings = [(at, len(process.warnings)) for at, process in owners]
    yield _family("warnings", "gauge", "Stale profiles, bad edits and the like.", warnings)


def text(module: Module, processes: Sequence[Process]) -> str:
    registry: Any = SimpleNamespace(collect=lambda: _families(module, processes))
    return str(generate_latest(registry), "utf-8")
