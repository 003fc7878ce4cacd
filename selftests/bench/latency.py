# SPDX-License-Identifier: MIT
"""What a call costs under fixedtime and under each baseline, and whether it still leaks."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from bench.results import Figure, Line, Result, Target, single
from bench.sampling import (
    Command,
    Rows,
    Setting,
    budget_ns,
    built,
    has_real_time,
    profile,
    rows,
)
from bindings.programs import JAR, JAVA
from fixedtime.judge import Verdict, judge
from fixedtime.units import format_time

EMPTY_BUDGET_NS = 200
PROCESSES = 5
JAVA_PROCESSES = 3
JAVA_WARM_UP_S = 2.5
# Lower budgets than the chosen one, for the curve of cost against overtimes.
CURVE_RATES = (0.01, 0.1, 0.3)

BASELINES = {
    "none": "unprotected",
    "twin": "mpz_powm_sec",
    "spin": "plain spin",
    "sleep": "sleep",
    "paper": "the paper's Figure 3",
}
Goal = tuple[str, str, float]  # a target's measure, relation and limit
NO_REAL_TIME = "Left out what needs SCHED_FIFO; run as root, or raise RLIMIT_RTPRIO to 99."


@dataclass(frozen=True)
class Comparison:
    """The rows of several processes, each of which interleaved the same methods."""

    methods: Sequence[str]
    runs: Sequence[Rows]
    verdicts: dict[str, Verdict] = field(default_factory=dict)  # of the lines made so far

    def of(self, method: str) -> list[Rows]:
        return [run[run["method"] == self.methods.index(method)] for run in self.runs]

    def each(self, method: str, summary: Callable[..., object] = np.mean) -> NDArray[np.float64]:
        return np.array([summary(run["ns"].astype(float)) for run in self.of(method)])

    def ratio(self, method: str, baseline: str = "none") -> Figure:
        return Figure.of(self.each(method) / self.each(baseline), "×")

    def cost(self, method: str) -> Line:
        pooled = np.concatenate(self.of(method))["ns"]
        return {
            "method": BASELINES.get(method, method),
            "calls": len(pooled),
            "mean": single(np.median(self.each(method)), "ns"),
            "99%": single(np.quantile(pooled, 0.99), "ns"),
            "ratio": self.ratio(method),
        }

    def line(self, method: str) -> Line:
        pooled = np.concatenate(self.of(method))
        line = self.cost(method)
        padded = method not in ("none", "twin")
        line["overtimes"] = single(pooled["late"].mean(), "share") if padded else ""
        line["verdict"] = self._verdict(method, pooled)
        return line

    def _verdict(self, method: str, pooled: Rows) -> str:
        if len(np.unique(pooled["class"])) < 2:
            return self.verdicts.setdefault(method, Verdict.INCONCLUSIVE)
        judgement = judge(pooled["class"], pooled["ns"])
        self.verdicts[method] = judgement.verdict
        if judgement.verdict == Verdict.INCONCLUSIVE or not judgement.shift:
            return judgement.verdict
        if judgement.verdict == Verdict.LEAK:
            return f"leak, shift {format_time(abs(judgement.shift.ns))}"
        return f"no leak, under {format_time(judgement.shift.largest_ns)}"

    def split(self, method: str, budget: int) -> Line:
        """Three parts that add up to the mean overhead, over all the processes' calls."""
        work = np.concatenate(self.of("none"))["ns"].mean(dtype=float)
        calls = np.concatenate(self.of(method))
        mean = calls["ns"].mean(dtype=float)
        on_time = calls["ns"][calls["late"] == 0]
        punctual = on_time.mean(dtype=float) if len(on_time) else budget
        return {
            "split of": method,
            "budget": single(budget, "ns"),
            "overhead": single(mean - work, "ns"),
            "work's spread": single(budget - work, "ns"),
            "overtimes": single(mean - punctual, "ns"),
            "pad": single(punctual - budget, "ns"),
        }

    def target(self, measure: str, figure: Figure, relation: str, limit: float) -> Target:
        return Target(measure, figure, relation, limit, self.verdicts["fixedtime"])


def _compare(
    setting: Setting,
    program: Command,
    seconds: float,
    processes: int,
    baselines: Sequence[str],
    budgets: Mapping[str, int],
) -> tuple[Comparison, Result]:
    """Baselines pad to the budget of the section "fixedtime"."""
    notes = [] if has_real_time() or "pin" not in budgets else [NO_REAL_TIME]
    methods = [name for name in (*baselines, *budgets) if not notes or name != "pin"]
    keys = {name: f"budget = {ns}ns" for name, ns in budgets.items()}
    if "pin" in keys:
        keys["pin"] += "\npin = call"
    policy = setting.policy({name: keys[name] for name in methods if name in keys})
    command = [*program, setting.seconds(seconds), budgets["fixedtime"], *methods]
    comparison = Comparison(methods, [rows(command, policy) for _ in setting.repeat(processes)])
    tables = {
        "methods": [comparison.line(name) for name in methods],
        "split": [comparison.split(name, budgets[name]) for name in methods if name in budgets],
    }
    return comparison, Result(tables, notes=notes)


def empty(setting: Setting) -> Result:
    """An empty call with a budget of 200 ns"""
    budgets = dict.fromkeys(("fixedtime", "pin"), EMPTY_BUDGET_NS)
    program, baselines = [built("bench-calls"), "empty"], ("none", "spin", "sleep", "paper")
    comparison, result = _compare(setting, program, 1.5, 9, baselines, budgets)
    cost = comparison.ratio("fixedtime", "paper")
    result.targets.append(comparison.target("empty call over Figure 3", cost, "at most", 3))
    over = Figure.of(comparison.each("fixedtime", np.median) - EMPTY_BUDGET_NS, "ns")
    result.targets.append(
        comparison.target("median latency over the budget", over, "at most", 2000)
    )
    result.notes.append('"pin" is fixedtime with pin = call.')
    return result


def _profiled(
    setting: Setting,
    program: Command,
    seconds: float,
    processes: int,
    baselines: Sequence[str],
    goal: Goal | None,
    margin: float = 0,
) -> Result:
    training = [*program, setting.seconds(seconds), 0, "fixedtime"]
    samples = profile(training, setting.policy({"fixedtime": ""}))
    budgets = {"fixedtime": budget_ns(samples, setting.rate, margin)}
    rates = [setting.rate] * bool(margin) + [r for r in CURVE_RATES if r > setting.rate]
    budgets |= {f"rate-{rate:g}": budget_ns(samples, rate) for rate in rates}
    comparison, result = _compare(setting, program, seconds, processes, baselines, budgets)
    if goal:
        measure, relation, limit = goal
        ratio = comparison.ratio("fixedtime")
        result.targets.append(comparison.target(measure, ratio, relation, limit))
    result.notes.append(
        f'"fixedtime" has the budget for --rate {setting.rate:g} --margin {100 * margin:g}, '
        f'from {len(samples):,} calls; "rate-R" has that for R, with no margin.'
    )
    return result


def _native(
    setting: Setting, subject: str, seconds: float, goal: Goal | None, margin: float = 0
) -> Result:
    baselines = [name for name in BASELINES if name != "twin" or subject == "powm"]
    program = [built("bench-calls"), subject]
    return _profiled(setting, program, seconds, PROCESSES, baselines, goal, margin)


def _java(setting: Setting, subject: str, seconds: float, goal: Goal) -> Result:
    classes = os.pathsep.join(map(str, (built("bench.jar"), JAR, "/usr/share/java/bcprov.jar")))
    warm_up = f"-DwarmUp={setting.seconds(JAVA_WARM_UP_S)}"
    program = [*JAVA, warm_up, "-cp", classes, "Signing", subject]
    return _profiled(setting, program, seconds, JAVA_PROCESSES, ("none", "spin", "sleep"), goal)


def hash_map(setting: Setting) -> Result:
    """A lookup in a std::unordered_map of a million keys"""
    # The lookups that overrun are those deep in a bucket, so even a rate of 1e-3 shows the class.
    return _native(setting, "map", 1.5, ("unordered_map lookup", "under", 14), margin=2)


def powm(setting: Setting) -> Result:
    """GMP's mpz_powm, beside mpz_powm_sec"""
    return _native(setting, "powm", 3, None)


def rsa(setting: Setting) -> Result:
    """OpenSSL signs with RSA-2048"""
    return _native(setting, "rsa", 3.5, ("OpenSSL RSA-2048", "at most", 1.05))


def ecdsa(setting: Setting) -> Result:
    """OpenSSL signs with ECDSA P-256"""
    return _native(setting, "ecdsa", 2, ("OpenSSL ECDSA P-256", "at most", 1.3))


def java_rsa(setting: Setting) -> Result:
    """Bouncy Castle signs with RSA-2048"""
    return _java(setting, "rsa", 12, ("Bouncy Castle RSA-2048", "at most", 1.05))


def java_ecdsa(setting: Setting) -> Result:
    """Bouncy Castle signs with ECDSA P-256"""
    return _java(setting, "ecdsa", 3, ("Bouncy Castle ECDSA P-256", "at most", 1.4))
