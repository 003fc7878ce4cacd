# SPDX-License-Identifier: MIT
"""What a call costs under fixedtime and under each baseline, and whether it still leaks."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench import release, sampling
from bench.results import Figure, Line, Result, Target, single
from bench.sampling import Command, Rows, Setting, built, has_real_time, on_timed_cpu, rows
from bindings.programs import JAR, JAVA
from fixedtime.judge import Judgement, Verdict, judge
from fixedtime.profile import trade
from fixedtime.units import format_time
from harness.hooking import HELPER

EMPTY_BUDGET_NS = 200
PROCESSES = 5
JAVA_PROCESSES = 3
JAVA_WARM_UP_S = 2.5
RISE_S = 600
# Where the work's own spread forbids a target, the limit is this many times the floor.
NEAR_FLOOR = 1.1
SHORT_NS, LONG_NS = 20_000, 40_000  # the second makes system calls

BASELINES = {
    "none": "unprotected",
    "twin": "mpz_powm_sec",
    "spin": "plain spin",
    "sleep": "sleep",
    "paper": "the paper's Figure 3",
}
HEADINGS = {"idle": "method", "light": "beside the neighbour"}
RSA_CLASSES = "two keys, the second with 64 KiB more to sign"
JAVA_CLASSES = "two keys, the second with a longer message"
NO_REAL_TIME = "Left out what needs SCHED_FIFO; run as root, or raise RLIMIT_RTPRIO to 99."


@dataclass(frozen=True)
class Goal:
    work: str
    ratio: float  # the largest
    classes: str = ""
    paper: str = ""  # the main paper's ratio
    yields_to_floor: bool = True

    def limit(self, floor: float) -> float:
        return max(self.ratio, NEAR_FLOOR * floor * self.yields_to_floor)


@dataclass(frozen=True)
class Comparison:
    """The rows of several processes, each of which interleaved the same methods."""

    methods: Sequence[str]
    runs: Sequence[Rows]
    load: str = "idle"
    judgements: dict[str, Judgement] = field(default_factory=dict)  # of the lines made so far

    def of(self, method: str) -> list[Rows]:
        return [run[run["method"] == self.methods.index(method)] for run in self.runs]

    def each(self, method: str, summary: Callable[..., object] = np.mean) -> NDArray[np.float64]:
        return np.array([summary(run["ns"].astype(float)) for run in self.of(method)])

    def ratio(self, method: str, baseline: str = "none") -> Figure:
        return Figure.of(self.each(method) / self.each(baseline), "×")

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
            return Verdict.INCONCLUSIVE
        judgement = self.judgements[method] = judge(pooled["class"], pooled["ns"])
        if judgement.verdict == Verdict.INCONCLUSIVE or not judgement.shift:
            return judgement.verdict
        if judgement.verdict == Verdict.LEAK:
            return f"leak, shift {format_time(abs(judgement.shift.ns))}"
        return f"no leak, under {format_time(judgement.bound_ns or 0)}"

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

    def earned_verdict(self) -> Verdict:
        """A pass needs a control that was detected, and a bound under half of its shift."""
        control, ours = self.judgements.get("none"), self.judgements.get("fixedtime")
        if not ours or ours.verdict != Verdict.NO_LEAK:
            return ours.verdict if ours else Verdict.INCONCLUSIVE
        assert ours.bound_ns is not None
        shift = control.shift if control and control.verdict == Verdict.LEAK else None
        is_tight = shift and ours.bound_ns < abs(shift.ns) / 2
        return Verdict.NO_LEAK if is_tight else Verdict.INCONCLUSIVE

    def target(self, measure: str, figure: Figure, limit: float) -> Target:
        suffix = "" if self.load == "idle" else f", {HEADINGS[self.load]}"
        return Target(measure + suffix, figure, "at most", limit, self.earned_verdict())


def summarise(result: Result, goal: Goal, budget_ns: float, floor: float) -> Line:
    """What the manual shows of a row whose first two methods are "none" and "fixedtime"."""
    line: Line = {"Work": goal.work, "Classes": goal.classes, "Paper": goal.paper}
    line |= {"Budget": single(budget_ns, "ns"), "Floor": single(floor, "×")}
    for plain, ours, *_ in filter(None, [result.tables.get("methods")]):
        line |= {"Unprotected": plain["mean"], "Protected": ours["ratio"]}
        line |= {"Control": plain.get("verdict", ""), "Verdict": ours.get("verdict", "")}
        line["Late"] = ours["overtimes"]
    for _, ours, *_ in filter(None, [result.tables.get("light")]):
        line["Beside the neighbour"] = ours["ratio"]
        line["Verdict beside the neighbour"] = ours["verdict"]
    return line


@dataclass(frozen=True)
class Subject:
    program: Command
    seconds: float  # of each process
    baselines: Sequence[str] = ()  # which run on the idle CPU only
    preset: str = ""  # then each policy has a process of its own
    processes: int = PROCESSES
    light_seconds: float = 0  # credit spreads the times, so a verdict there may need more


def _compare(
    setting: Setting,
    subject: Subject,
    keys: Mapping[str, str],
    baseline_ns: int,
    released_policy: Path | None = None,
) -> tuple[list[Comparison], Result]:
    """One comparison for each load. `keys` has each protected method's settings."""
    words = {name: name for name in ("none", *keys)}
    for name, text in keys.items() if subject.preset else ():
        words[name] = (
            f"{HELPER.parent}:{setting.policy({'fixedtime': subject.preset + text}, name)}"
        )
    if released_policy:
        words[release.NAME] = f"{release.libraries()}:{released_policy}"
    policy = None if subject.preset else setting.policy(keys)
    comparisons, tables = [], {}
    for load in setting.loads:
        is_light = load != "idle" and subject.light_seconds
        methods = words | {name: name for name in subject.baselines if not is_light}
        seconds = setting.seconds(subject.light_seconds if is_light else subject.seconds)
        command = [*subject.program, seconds, baseline_ns, *methods.values()]
        with sampling.neighbour(load):
            runs = [rows(command, policy) for _ in setting.repeat(subject.processes)]
        comparisons.append(Comparison(list(methods), runs, load))
        tables["methods" if load == "idle" else load] = list(map(comparisons[-1].line, methods))
    return comparisons, Result(tables)


def _native(setting: Setting, name: str) -> Command:
    return on_timed_cpu(["env", f"BENCH_KEYS={setting.folder}", built("bench-calls"), name])


def _released_at(setting: Setting, budget_ns: int) -> Path | None:
    keys = {"fixedtime": f"budget = {budget_ns}ns"}
    return release.libraries() and setting.policy(keys, f"{release.NAME}-{budget_ns}.ini")


def empty(setting: Setting) -> Result:
    """An empty call with a budget of 200 ns"""
    keys = {"fixedtime": f"budget = {EMPTY_BUDGET_NS}ns"}
    if has_real_time():
        keys["pin"] = keys["fixedtime"] + "\npin = call"
    subject = Subject(_native(setting, "empty"), 2, ("spin", "sleep", "paper"))
    released = _released_at(setting, EMPTY_BUDGET_NS)
    comparisons, result = _compare(setting, subject, keys, EMPTY_BUDGET_NS, released)
    result.tables["split"] = [comparisons[0].split("fixedtime", EMPTY_BUDGET_NS)]
    for each in comparisons:
        cost = each.ratio("fixedtime", "paper")
        result.targets.append(each.target("An empty call, over the paper's Figure 3", cost, 2))
        if released:
            then = each.ratio(release.NAME, "paper")
            result.notes.append(f"{release.NAME} over Figure 3, {each.load}: {then}.")
    result.notes.append('"pin" is fixedtime with pin = call.' if "pin" in keys else NO_REAL_TIME)
    return result


def lengths(setting: Setting) -> Result:
    """The median time over a budget of 40 µs, against that over one of 20 µs"""
    budgets = SHORT_NS, LONG_NS
    versions = {"fixedtime": HELPER.parent}
    if libraries := release.libraries():
        versions[release.NAME] = libraries
    words = {
        (name, ns): f"{folder}:{setting.policy({'fixedtime': f'budget = {ns}ns'}, f'{name}-{ns}')}"
        for name, folder in versions.items()
        for ns in budgets
    }
    command = [*_native(setting, "empty"), setting.seconds(0.5), 0, *words.values()]
    result = Result({"over the budget": []})
    for load in setting.loads:
        with sampling.neighbour(load):
            runs = [rows(command) for _ in setting.repeat(PROCESSES)]
        both = Comparison(list(words.values()), runs)
        for name in versions:
            short, long = (both.each(words[name, ns], np.median) - ns for ns in budgets)
            figures = {"20 µs": Figure.of(short, "ns"), "40 µs": Figure.of(long, "ns")}
            ratio = Figure.of(long / short, "×")
            line: Line = {"load": load, "method": name, **figures, "ratio": ratio}
            result.tables["over the budget"].append(line)
            if name == "fixedtime" and load == "idle":
                result.targets += [
                    Target("Time over a budget of 20 µs", figures["20 µs"], "at most", 2000),
                    Target("Time over a budget of 40 µs, against that", ratio, "at most", 1.5),
                ]
    return result


def _training(setting: Setting, subject: Subject, seconds: float) -> Command:
    return [
        *subject.program,
        setting.seconds(seconds),
        0,
        "none" if subject.preset else "fixedtime",
    ]


def _profiled(
    setting: Setting, subject: Subject, goal: Goal, profile_s: float, with_release: bool = False
) -> Result:
    """The baselines pad to what one budget for all calls must be."""
    training, sections = _training(setting, subject, profile_s), {"fixedtime": subject.preset}
    released = None
    if with_release and release.libraries():
        released = release.profiled(setting, sections, training)
    work = sampling.profile_work(training, setting.policy(sections))
    plan = sampling.plan(work, setting.asked_rate)
    one_ns = sampling.plan(replace(work, kinds=()), setting.asked_rate).budget_ns
    keys = {"fixedtime": sampling.spelled(plan)}
    comparisons, result = _compare(setting, subject, keys, one_ns, released)

    foreseen = trade.choice(work, plan, None, trade.pad_ns(plan.main.budget_ns))
    split = comparisons[0].split("fixedtime", float(plan.allowed_ns.mean()))
    result.tables["split"] = [split | {"mean that profile foresaw": single(foreseen.mean_ns, "ns")}]
    result.tables["profile"] = [sampling.percentiles(work)]
    mean_ns, high_ns = sampling.unstalled(work)
    floor = high_ns / mean_ns
    for each in comparisons:
        result.targets.append(each.target(goal.work, each.ratio("fixedtime"), goal.limit(floor)))
    result.summary = summarise(result, goal, plan.main.budget_ns, floor)
    result.notes.append(
        f"The classes are {goal.classes}. The floor is {floor:.2f}. The profiler's budgets, from "
        f"{len(work.samples):,} calls: {'; '.join(keys['fixedtime'].splitlines())}."
    )
    return result


def _signing(setting: Setting, name: str, seconds: float, light_seconds: float = 0) -> Subject:
    preset = "preset = openssl-sign\n"
    return Subject(_native(setting, name), seconds, preset=preset, light_seconds=light_seconds)


def _java(setting: Setting, name: str, seconds: float, goal: Goal) -> Result:
    """On an idle machine only: a JVM's own threads need the other CPU."""
    classes = os.pathsep.join(map(str, (built("bench.jar"), JAR, "/usr/share/java/bcprov.jar")))
    warm_up = f"-DwarmUp={setting.seconds(JAVA_WARM_UP_S)}"
    program = [*JAVA, warm_up, "-cp", classes, "Signing", name]
    subject = Subject(program, seconds, ("spin", "sleep"), processes=JAVA_PROCESSES)
    return _profiled(replace(setting, loads=["idle"]), subject, goal, seconds / 2)


def hash_map(setting: Setting) -> Result:
    """A lookup in a std::unordered_map of a million keys"""
    # The paper's budget is 13.3 µs with interrupts, for a lookup of 0.173 µs.
    goal = Goal("`unordered_map` lookup", 77, "first in a bucket, or further down", "77")
    return _profiled(setting, Subject(_native(setting, "map"), 0.5, ("sleep", "paper")), goal, 2)


def powm(setting: Setting) -> Result:
    """GMP's mpz_powm, beside mpz_powm_sec"""
    goal = Goal("GMP `mpz_powm`", 1.2, "exponents of 256 and 248 bits")
    subject = Subject(_native(setting, "powm"), 2.4, ("twin",), light_seconds=14)
    return _profiled(setting, subject, goal, 5, with_release=True)


def rsa(setting: Setting) -> Result:
    """OpenSSL signs with RSA-2048, under the preset"""
    goal = Goal("OpenSSL RSA-2048", 1.25, RSA_CLASSES)
    return _profiled(setting, _signing(setting, "rsa", 3, 8), goal, 6, with_release=True)


def rise(setting: Setting) -> Result:
    """Ten minutes of RSA signing, with and without a budget that rises; runs only when named"""
    subject = replace(_signing(setting, "rsa", RISE_S), processes=1)
    policy = setting.policy({"fixedtime": subject.preset})
    work = sampling.profile_work(_training(setting, subject, 6), policy)
    written = sampling.spelled(sampling.plan(work, setting.asked_rate))
    keys = {"fixedtime": written, "fixed": written + "rise = no\n"}
    (comparison,), result = _compare(replace(setting, loads=["idle"]), subject, keys, 0)
    cost = comparison.ratio("fixedtime", "fixed")
    result.targets.append(comparison.target("RSA-2048, over rise = no", cost, 1.1))
    return result


def rsa_unblinded(setting: Setting) -> Result:
    """The same without blinding on either side, as in the paper"""
    goal = Goal("OpenSSL RSA-2048 without blinding", 1.25, RSA_CLASSES, "1.07")
    return _profiled(replace(setting, loads=["idle"]), _signing(setting, "unblinded", 1.5), goal, 4)


def ecdsa(setting: Setting) -> Result:
    """OpenSSL signs with ECDSA P-256, under the preset"""
    classes = "two keys, the second with 1 KiB more to sign"
    goal = Goal("OpenSSL ECDSA P-256", 2, classes, "1.71", yields_to_floor=False)
    subject = replace(_signing(setting, "ecdsa", 2.5, 2.5), baselines=("spin", "sleep"))
    return _profiled(setting, subject, goal, 3, with_release=True)


def java_rsa(setting: Setting) -> Result:
    """Bouncy Castle signs with RSA-2048"""
    return _java(setting, "rsa", 9, Goal("Bouncy Castle RSA-2048", 1.05, JAVA_CLASSES, "1.07"))


def java_ecdsa(setting: Setting) -> Result:
    """Bouncy Castle signs with ECDSA P-256"""
    return _java(setting, "ecdsa", 2, Goal("Bouncy Castle ECDSA P-256", 1.4, JAVA_CLASSES, "1.63"))
