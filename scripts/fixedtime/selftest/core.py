# SPDX-License-Identifier: MIT
"""The channels of one core: which protection each gets, and how its test is run."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fixedtime import native, report
from fixedtime.errors import UserError
from fixedtime.judge import Judgement, judge
from fixedtime.selftest.results import Finding, Result, decide_among, remainder
from fixedtime.selftest.sampling import Arm, Observer, Protection, Subject, sample
from fixedtime.system import machine, pages
from fixedtime.units import format_time

# The level and the type, as sysfs names them, of the cache whose size a channel needs.
CACHES = {"l1d": ("1", "Data"), "l2": ("2", "Unified")}
SPECTRE_V2 = "/sys/devices/system/cpu/vulnerabilities/spectre_v2"

PROCESSES = 3
PILOT_CALLS = 40
LEAST_CALLS = 100  # in each process
MOST_CALLS = 20_000
# Where the exit time is judged, the budget holds an interrupt too, as a profiled one would.
STALL_NS = 100_000
HEADROOM = 1.3
# For the pad's own steps between the end of the work and the wait.
SLACK_NS = 2000
PILOT_BUDGET_NS = 100_000


@dataclass(frozen=True)
class Outcome:
    judgement: Judgement
    budget_ns: int | None
    call_ns: float  # the median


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
    return replace(padded, eager=True), "cleanse = eager"


def arms_of(channel: str, protection: Protection | None) -> dict[str, Arm]:
    """By the name under which the record holds each."""
    if channel == "time" or not protection:
        return {"control": Arm(None), "protected": Arm(protection)}
    control = replace(protection, eager=False)
    arms = {
        "unpadded": Arm(None),
        "control": Arm(control),
        "protected": Arm(protection),
        "process_control": Arm(control, Observer.PROCESS),
        "process_protected": Arm(protection, Observer.PROCESS),
    }
    if channel == "branches" and re.search("IBPB:? conditional", machine.read(SPECTRE_V2)):
        arms["ibpb"] = Arm(control, Observer.PROCESS_AFTER_IBPB)
    return arms


def with_budget(subject: Subject, arm: Arm) -> Arm:
    """Tight, since traces fade during the wait, and a control that sees little proves little."""
    if not arm.protection:
        return arm
    pilot = replace(arm, protection=replace(arm.protection, budget_ns=PILOT_BUDGET_NS))
    work_ns = np.quantile(sample(subject, pilot, PILOT_CALLS).work_ns, 0.9)
    budget_ns = int(HEADROOM * work_ns) + (STALL_NS if subject.channel == "time" else SLACK_NS)
    return replace(arm, protection=replace(arm.protection, budget_ns=budget_ns))


def run_arms(subject: Subject, arms: dict[str, Arm], seconds: float) -> dict[str, Outcome]:
    arms = {name: with_budget(subject, arm) for name, arm in arms.items()}
    # The count is fixed here, before any class is compared with the other.
    cost = sum(sample(subject, arm, PILOT_CALLS).seconds_each for arm in arms.values())
    count = min(max(int(seconds / PROCESSES / cost), LEAST_CALLS), MOST_CALLS)
    rounds = [[sample(subject, arm, count) for arm in arms.values()] for _ in range(PROCESSES)]
    outcomes = {}
    for (name, arm), parts in zip(arms.items(), zip(*rounds, strict=True), strict=True):
        classes = np.concatenate([part.classes for part in parts])
        seen_ns = np.concatenate([part.seen_ns for part in parts])
        outcomes[name] = Outcome(
            # Any bound lets the judge accept a short run; results.decide() applies the real one.
            judge(classes, seen_ns, bound_ns=1e12, processes=PROCESSES),
            arm.protection.budget_ns if arm.protection else None,
            float(np.median([part.call_ns for part in parts])),
        )
    return outcomes


def test(channel: str, cpu: int, seconds: float, without: Collection[str]) -> Finding:
    protection, label = best_protection(channel, without)
    kind = CACHES.get(channel)
    subject = Subject(channel, cache_bytes(cpu, kind) if kind else 0, cpu)
    if kind and not subject.cache_bytes:
        return Finding(channel, Result.NOT_AVAILABLE, label, "the kernel reports no such cache")
    try:
        outcomes = run_arms(subject, arms_of(channel, protection), seconds)
    except UserError as error:
        return Finding(channel, Result.INCONCLUSIVE, label, str(error))
    judged = {name: outcome.judgement for name, outcome in outcomes.items()}
    observers = {"": (judged["control"], judged["protected"])}
    if "process_control" in judged:
        observers[" for another process"] = judged["process_control"], judged["process_protected"]
    result, detail = decide_among(observers, judged.get("unpadded"))
    evidence: dict[str, Any] = {
        "budget_ns": outcomes["protected"].budget_ns,
        "cache_bytes": subject.cache_bytes or None,
        **{name: report.as_record(judgement) for name, judgement in judged.items()},
    }
    if protection and protection.eager:
        evidence["cost_ns"] = outcomes["protected"].call_ns - outcomes["control"].call_ns
        detail += f"; the cleanse adds {format_time(evidence['cost_ns'])}"
    if "ibpb" in judged:
        detail += f"; after an IBPB alone, {remainder(judged['ibpb'])}"
    return Finding(channel, result, label, detail, evidence)
