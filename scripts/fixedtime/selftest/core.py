# SPDX-License-Identifier: MIT
"""The channels of one core: which protection each gets, and how its test is run."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from fixedtime import native, report
from fixedtime.errors import UserError
from fixedtime.judge import Judgement, judge
from fixedtime.selftest.results import Finding, Result, decide
from fixedtime.selftest.sampling import Protection, Samples, Subject, sample
from fixedtime.system import machine, pages

# The level and the type, as sysfs names them, of the cache whose size a channel needs.
CACHES = {"l1d": ("1", "Data"), "l2": ("2", "Unified")}
FRONT_END = ("l1i", "branches")

PROCESSES = 3
PILOT_CALLS = 40
LEAST_CALLS = 100  # in each process
MOST_CALLS = 20_000
# Where the exit time is judged, the budget holds an interrupt too, as a profiled one would.
STALL_NS = 100_000
HEADROOM = 1.3
# Rungs double, so between them these ladders have one in every fifth of any time.
LADDERS_NS = (1000, 1190, 1410, 1680)


def cache_bytes(cpu: int, kind: tuple[str, str]) -> int:
    for index in range(8):
        folder = f"/sys/devices/system/cpu/cpu{cpu}/cache/index{index}"
        if (machine.read(f"{folder}/level"), machine.read(f"{folder}/type")) == kind:
            return int(machine.read(f"{folder}/size").removesuffix("K") or 0) * 1024
    return 0


def level() -> int:
    found: int = native.core().ft_probe_level()
    if found < 0:
        raise UserError(native.last_error())
    return found


def best_protection(channel: str, without: Collection[str]) -> tuple[Protection | None, str]:
    padded = Protection(level())
    if channel == "time":
        return (None, "none") if "pad" in without else (padded, "the pad")
    if "cleanse" in without:
        return padded, "none"
    if pages.LEVELS[padded.level] != "padding":
        return replace(padded, eager=True), "the module's cleanse"
    if channel in FRONT_END:
        return replace(padded, swept=True), "the sweep that only Python's calls get"
    return replace(padded, eager=True), "cleanse = eager"


def budget_ns(subject: Subject, protection: Protection) -> int:
    """Tight, since traces fade during the wait, and a control that sees little proves little.

    Under a budget that nothing meets, a call ends on the first rung that holds it.
    """
    pilots = (sample(subject, replace(protection, budget_ns=b), PILOT_CALLS) for b in LADDERS_NS)
    needed = int(HEADROOM * min(np.quantile(pilot.call_ns, 0.9) for pilot in pilots))
    return needed + STALL_NS * (subject.channel == "time")


def judge_all(parts: tuple[Samples, ...]) -> Judgement:
    classes = np.concatenate([part.classes for part in parts])
    # Any bound lets the judge accept a short run; results.decide() applies the real one.
    seen_ns = np.concatenate([part.seen_ns for part in parts])
    return judge(classes, seen_ns, bound_ns=1e12, processes=len(parts))


def test(channel: str, cpu: int, seconds: float, without: Collection[str]) -> Finding:
    protection, label = best_protection(channel, without)
    kind = CACHES.get(channel)
    subject = Subject(channel, cache_bytes(cpu, kind) if kind else 0, cpu)
    if kind and not subject.cache_bytes:
        return Finding(channel, Result.NOT_AVAILABLE, label, "the kernel reports no such cache")
    try:
        if protection:
            protection = replace(protection, budget_ns=budget_ns(subject, protection))
        # The control waits as long as the test, or time alone might have worn the traces away.
        control = None
        if protection and channel != "time":
            control = replace(protection, eager=False, swept=False)
        arms = (control, protection)

        # The count is fixed here, before any class is compared with the other.
        cost = sum(sample(subject, arm, PILOT_CALLS).seconds_each for arm in arms)
        count = min(max(int(seconds / PROCESSES / cost), LEAST_CALLS), MOST_CALLS)
        rounds = [[sample(subject, arm, count) for arm in arms] for _ in range(PROCESSES)]
    except UserError as error:
        return Finding(channel, Result.INCONCLUSIVE, label, str(error))
    before, after = map(judge_all, zip(*rounds, strict=True))
    result, detail = decide(before, after)
    evidence = {
        "budget_ns": protection.budget_ns if protection else None,
        "cache_bytes": subject.cache_bytes or None,
        "control": report.as_record(before),
        "protected": report.as_record(after),
    }
    return Finding(channel, result, label, detail, evidence)
