# SPDX-License-Identifier: MIT
"""What a call costs under fixedtime and under each baseline, and whether it still leaks."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from bench import sampling
from bench.results import Figure, Line, Result, Target, single
from bench.sampling import Command, Rows, Setting, built, has_real_time, on_timed_cpu, rows
from bindings.programs import JAR, JAVA
from fixedtime.judge import Verdict, judge
from fixedtime.profile import plans, trade
from fixedtime.units import format_time
from harness.hooking import HELPER

EMPTY_BUDGET_NS = 200
PROCESSES = 5
JAVA_PROCESSES = 3
JAVA_WARM_UP_S = 2.5
RISE_S = 600
LOOSE_RATE = 0.01
PAPER_RATE = 1e-5
FLOOR_QUANTILE = 0.99
# Where the work's own spread forbids a target, the limit is this many times the floor.
NEAR_FLOOR = 1.15

BASELINES = {
    "none": "unprotected",
    "twin": "mpz_powm_sec",
    "spin": "plain spin",
    "sleep": "sleep",
    "paper": "the paper's Figure 3",
}
HEADINGS = {"idle": "method", "light": "beside the neighbour"}
Goal = tuple[str, float]  # a target's measure, and its largest ratio
NO_REAL_TIME = "Left out what needs SCHED_FIFO; run as root, or raise RLIMIT_RTPRIO to 99."


@dataclass(frozen=True)
class Comparison:
    """The rows of several processes, each of which interleaved the same methods."""

    methods: Sequence[str]
    runs: Sequence[Rows]
    load: str = "idle"
    verdicts: dict[str, Verdict] = field(default_factory=dict)  # of the lines made so far

    def of(self, method: str) -> list[Rows]:
        return [run[run["method"] == self.methods.index(method)] for run in self.runs]

    def each(self, method: str, summary: Callable[..., object] = np.mean) -> NDArray[np.float64]:
        return np.array([summary(run["ns"].astype(float)) for run in self.of(method)])

    def ratio(self, method: str, baseline: str = "none") -> Figure:
        return Figure.of(self.each(method) / self.each(baseline), "×")

    def floor(self) -> Figure:
        """No budget that most calls meet can cost less. Public steps are left out."""
        plain = [run["ns"][run["step"] == 0].astype(float) for run in self.of("none")]
        return Figure.of((np.quantile(ns, FLOOR_QUANTILE) / ns.mean() for ns in plain), "×")

    def cost(self, method: str) -> Line:
        pooled = np.concatenate(self.of(method))["ns"]
        return {
            HEADINGS[self.load]: BASELINES.get(method, method),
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
        line["verdict"] = self.verdict(method)
        return line

    def verdict(self, method: str) -> str:
        pooled = np.concatenate(self.of(method))
        if len(np.unique(pooled["class"])) < 2:
            return self.verdicts.setdefault(method, Verdict.INCONCLUSIVE)
        judgement = judge(pooled["class"], pooled["ns"])
        self.verdicts[method] = judgement.verdict
        if judgement.verdict == Verdict.INCONCLUSIVE or not judgement.shift:
            return judgement.verdict
        if judgement.verdict == Verdict.LEAK:
            return f"leak, shift {format_time(abs(judgement.shift.ns))}"
        return f"no leak, under {format_time(judgement.shift.largest_ns)}"

    def split(self, method: str, budget: float) -> Line:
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

    def target(self, measure: str, figure: Figure, limit: float, of: str = "fixedtime") -> Target:
        """A test that missed the unprotected work's leak says nothing of the pad."""
        verdict = self.verdicts[of]
        if verdict == Verdict.NO_LEAK and self.verdicts["none"] != Verdict.LEAK:
            verdict = Verdict.INCONCLUSIVE
        suffix = "" if self.load == "idle" else f", {HEADINGS[self.load]}"
        return Target(measure + suffix, figure, "at most", limit, verdict)


def limit_for(goal: Goal, floor: Figure) -> float:
    return goal[1] if floor.value <= goal[1] else NEAR_FLOOR * floor.value


@dataclass(frozen=True)
class Subject:
    program: Command
    seconds: float  # of each process
    baselines: Sequence[str]
    preset: str = ""  # then each policy has a process of its own
    processes: int = PROCESSES


def _compare(
    setting: Setting, subject: Subject, keys: Mapping[str, str], baseline_ns: int
) -> tuple[list[Comparison], Result]:
    """One comparison for each load. `keys` has each protected method's settings."""
    methods = [*subject.baselines, *keys]
    words: Sequence[object] = methods
    if subject.preset:
        sections = {name: {"fixedtime": subject.preset + text} for name, text in keys.items()}
        words = [*subject.baselines, *(setting.policy(each, n) for n, each in sections.items())]
    policy = None if subject.preset else setting.policy(keys)
    command = [*subject.program, setting.seconds(subject.seconds), baseline_ns, *words]
    comparisons, tables = [], {}
    for load in setting.loads:
        with sampling.neighbour(load):
            runs = [rows(command, policy) for _ in setting.repeat(subject.processes)]
        comparisons.append(Comparison(methods, runs, load))
        tables["methods" if load == "idle" else load] = list(map(comparisons[-1].line, methods))
    return comparisons, Result(tables)


def _native(setting: Setting, name: str) -> Command:
    places = [f"BENCH_KEYS={setting.folder}", f"BENCH_HELPER={HELPER}"]
    return on_timed_cpu(["env", *places, built("bench-calls"), name])


def empty(setting: Setting) -> Result:
    """An empty call with a budget of 200 ns"""
    keys = {"fixedtime": f"budget = {EMPTY_BUDGET_NS}ns"}
    if has_real_time():
        keys["pin"] = keys["fixedtime"] + "\npin = call"
    subject = Subject(_native(setting, "empty"), 1, ("none", "spin", "sleep", "paper"))
    comparisons, result = _compare(setting, subject, keys, EMPTY_BUDGET_NS)
    result.tables["split"] = [comparisons[0].split("fixedtime", EMPTY_BUDGET_NS)]
    for each in comparisons:
        cost = each.ratio("fixedtime", "paper")
        result.targets.append(each.target("empty call over Figure 3", cost, 3))
    over = Figure.of(comparisons[0].each("fixedtime", np.median) - EMPTY_BUDGET_NS, "ns")
    result.targets.append(comparisons[0].target("median latency over the budget", over, 2000))
    result.notes.append('"pin" is fixedtime with pin = call.' if "pin" in keys else NO_REAL_TIME)
    return result


def _profiled(
    setting: Setting,
    subject: Subject,
    goal: Goal,
    others: Callable[[plans.Work], dict[str, plans.Plan]],
    profile_s: float,
) -> Result:
    """The baselines pad to what one budget for all calls must be."""
    method = "none" if subject.preset else "fixedtime"
    training = [*subject.program, setting.seconds(profile_s), 0, method]
    work = sampling.profile_work(training, setting.policy({"fixedtime": subject.preset}))
    chosen = {"fixedtime": sampling.plan(work, setting.asked_rate), **others(work)}
    keys = {name: sampling.spelled(plan) for name, plan in chosen.items()}
    one_ns = sampling.plan(replace(work, kinds=()), setting.asked_rate).budget_ns
    comparisons, result = _compare(setting, subject, keys, one_ns)

    result.tables["split"] = []
    for name, plan in chosen.items():
        foreseen = trade.choice(work, plan, None, trade.pad_ns(plan.main.budget_ns))
        line = comparisons[0].split(name, float(plan.allowed_ns.mean()))
        result.tables["split"].append(
            line | {"mean that profile foresaw": single(foreseen.mean_ns, "ns")}
        )
    result.tables["floor"] = [{"load": each.load, "floor": each.floor()} for each in comparisons]
    # The neighbour's bursts are credited, so they excuse nothing.
    limit = limit_for(goal, comparisons[0].floor())
    result.targets += [each.target(goal[0], each.ratio("fixedtime"), limit) for each in comparisons]
    result.notes.append(
        f'"fixedtime" has the profiler\'s budgets, from {len(work.samples):,} calls: '
        f'{"; ".join(keys["fixedtime"].splitlines())}. "rate-R" has those for --rate R. '
        f"The target is {goal[1]:g}, or {NEAR_FLOOR:g} times a floor above that."
    )
    return result


def _looser(work: plans.Work) -> dict[str, plans.Plan]:
    return {f"rate-{LOOSE_RATE:g}": sampling.plan(work, LOOSE_RATE)}


def _signing(setting: Setting, name: str, seconds: float, *baselines: str) -> Subject:
    return Subject(_native(setting, name), seconds, ("none", *baselines), "preset = openssl-sign\n")


def _java(setting: Setting, name: str, seconds: float, goal: Goal) -> Result:
    """On an idle machine only: a JVM's own threads need the other CPU."""
    classes = os.pathsep.join(map(str, (built("bench.jar"), JAR, "/usr/share/java/bcprov.jar")))
    warm_up = f"-DwarmUp={setting.seconds(JAVA_WARM_UP_S)}"
    program = [*JAVA, warm_up, "-cp", classes, "Signing", name]
    subject = Subject(program, seconds, ("none", "spin", "sleep"), processes=JAVA_PROCESSES)
    return _profiled(replace(setting, loads=["idle"]), subject, goal, lambda _: {}, seconds / 2)


def hash_map(setting: Setting) -> Result:
    """A lookup in a std::unordered_map of a million keys"""

    def others(work: plans.Work) -> dict[str, plans.Plan]:
        return {"the paper's rate": plans.plan(work, PAPER_RATE, 0), **_looser(work)}

    subject = Subject(_native(setting, "map"), 0.8, ("none", "sleep", "paper"))
    # The paper's budget is 13.3 µs with interrupts, for a lookup of 0.173 µs.
    return _profiled(setting, subject, ("unordered_map lookup", 77), others, 2)


def powm(setting: Setting) -> Result:
    """GMP's mpz_powm, beside mpz_powm_sec"""
    subject = Subject(_native(setting, "powm"), 2.4, ("none", "twin", "sleep"))
    return _profiled(setting, subject, ("GMP mpz_powm", 1.15), _looser, 3)


def rsa(setting: Setting) -> Result:
    """OpenSSL signs with RSA-2048, under the preset"""

    def others(work: plans.Work) -> dict[str, plans.Plan]:
        return {
            **_looser(work),
            "one-budget": sampling.plan(replace(work, kinds=()), setting.asked_rate),
        }

    subject = _signing(setting, "rsa", 5, "sleep")
    return _profiled(setting, subject, ("OpenSSL RSA-2048", 1.35), others, 4)


def rise(setting: Setting) -> Result:
    """Ten minutes of RSA signing, with and without a budget that rises; runs only when named"""
    subject = replace(_signing(setting, "rsa", RISE_S), processes=1)
    training = [*subject.program, setting.seconds(4), 0, "none"]
    work = sampling.profile_work(training, setting.policy({"fixedtime": subject.preset}))
    written = sampling.spelled(sampling.plan(work, setting.asked_rate))
    keys = {"fixedtime": written, "fixed": written + "rise = no\n"}
    (comparison,), result = _compare(replace(setting, loads=["idle"]), subject, keys, 0)
    cost = comparison.ratio("fixedtime", "fixed")
    result.targets.append(comparison.target("RSA-2048, over rise = no", cost, 1.1))
    return result


def rsa_unblinded(setting: Setting) -> Result:
    """The same without blinding on either side, as in the paper"""
    goal = "OpenSSL RSA-2048 without blinding", 1.35
    return _profiled(setting, _signing(setting, "unblinded", 1.8), goal, lambda _: {}, 3)


def ecdsa(setting: Setting) -> Result:
    """OpenSSL signs with ECDSA P-256, under the preset"""

    def others(work: plans.Work) -> dict[str, plans.Plan]:
        return {**_looser(work), "rate-0.1": sampling.plan(work, 0.1)}

    subject = _signing(setting, "ecdsa", 1, "spin", "sleep")
    return _profiled(setting, subject, ("OpenSSL ECDSA P-256", 1.7), others, 2)


def java_rsa(setting: Setting) -> Result:
    """Bouncy Castle signs with RSA-2048"""
    return _java(setting, "rsa", 9, ("Bouncy Castle RSA-2048", 1.05))


def java_ecdsa(setting: Setting) -> Result:
    """Bouncy Castle signs with ECDSA P-256"""
    return _java(setting, "ecdsa", 2, ("Bouncy Castle ECDSA P-256", 1.4))
