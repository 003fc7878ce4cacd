# SPDX-License-Identifier: MIT
"""The cost of the eager sweep, of warm mode and of a constant trace."""

import io
import itertools
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.results import Figure, Line, Result, Target, single
from bench.sampling import Command, Setting, built, profile
from evidence.sampling import FIXEDTIME, neighbour, parse, run
from fixedtime import policy
from fixedtime.judge import Judgement, Verdict, judge
from fixedtime.units import format_time

NEIGHBOURS = ("none", "light")
PROCESSES = 5
LEAK_PROCESSES = 3
WARM_SIZES = (16, 1024, 16384)
# Too high for the budget of a few microseconds' work to hold an interrupt.
WARM_RATE = 0.005


@dataclass(frozen=True)
class Workload:
    name: str
    function: str
    builds: tuple[str, ...] = ("",)  # suffixes of the libraries
    goal: float | None = None  # for the last build
    milliseconds: int = 60
    samples: int = 20_000
    bound_ns: float = 20


WORKLOADS = [
    Workload("AES-CBC", "aes_cbc_encrypt", ("", "-avx2"), 4),
    Workload("AES-XTS", "aes_xts_encrypt", ("", "-avx2"), 4),
    Workload("key map", "keymap_lookup", ("", "-avx2"), 8),
    Workload("RSA-1024", "rsa_power", milliseconds=200, samples=200, bound_ns=100_000),
    Workload("SHA-512", "sha512_short"),
]


def cleansing(setting: Setting) -> Result:
    """The library's sweep of the L1 and L2 caches, under cleanse = eager"""
    keys = {"lazy": "", "eager": "cleanse = eager"}
    medians: dict[str, list[float]] = {name: [] for name in keys}
    for _ in setting.repeat(5):
        for name in keys:
            command = [built("leakage-sweep"), name, "probe", setting.count(2000)]
            samples = profile(command, setting.policy({name: keys[name]}))
            medians[name].append(np.median(samples["ns"]))
    lines: list[Line] = [
        {"cleanse": name, "median of one load": Figure.of(each, "ns")}
        for name, each in medians.items()
    ]
    return Result({"sweep": lines})


def _cpu() -> int:
    return max(os.sched_getaffinity(0))


def _judged(
    setting: Setting, command: Command, path: Path, samples: int, bound_ns: float
) -> Judgement:
    """`command` takes the count as its last argument, and writes as leakage/rows.h does."""
    counted = [*command, setting.count(samples)]
    runs = [parse(*run(counted, _cpu(), path)) for _ in setting.repeat(LEAK_PROCESSES)]
    classes, ns = map(np.concatenate, zip(*runs, strict=True))
    return judge(classes, ns, bound_ns, processes=len(runs))


def _spelt(judgement: Judgement) -> str:
    if judgement.verdict == Verdict.INCONCLUSIVE or not judgement.shift:
        return judgement.verdict
    if judgement.verdict == Verdict.LEAK:
        return f"leak, shift {format_time(abs(judgement.shift.ns))}"
    return f"no leak, under {format_time(judgement.shift.largest_ns)}"


def _verdict(control: Judgement, *protected: Judgement) -> Verdict:
    """Silence counts only beside a control that was detected."""
    doubts = [each.verdict for each in protected if each.verdict != Verdict.NO_LEAK]
    if Verdict.LEAK in doubts:
        return Verdict.LEAK
    return Verdict.INCONCLUSIVE if doubts or control.verdict != Verdict.LEAK else Verdict.NO_LEAK


def _warm_costs(setting: Setting, path: Path, rate: float) -> dict[int, Line]:
    """Writes the budgets into the policy, and measures under them."""
    program = [built("warm-cost"), 128]
    options = ["--policy", path, "--rate", rate]
    training = [*program, setting.count(300), *WARM_SIZES]
    run([FIXEDTIME, "profile", *options, "--", *training], _cpu(), path)
    found: dict[int, dict[str, list[float]]] = {size: {} for size in WARM_SIZES}
    for _ in setting.repeat(PROCESSES):
        text = run([*program, setting.count(100), *WARM_SIZES], _cpu(), path)[0].decode()
        for digits, way, value in map(str.split, text.splitlines()):
            found[int(digits)].setdefault(way, []).append(float(value))

    sections, lines = policy.load(path), {}
    for size, ways in found.items():
        base, slow = np.array(ways.pop("unprotected")), ways.pop("slow-exits")
        line: Line = {"bytes": size, "unprotected": Figure.of(base, "ns")}
        line |= {way: Figure.of(ns / base, "×") for way, ns in ways.items()}
        line |= {key: sections[f"warm-{size}"].get(key) or "" for key in ("warm_budget", "budget")}
        lines[size] = line | {"slow exits": Figure.of(slow, "share")}
    return lines


def warm(setting: Setting) -> Result:
    """AES-128-CTR in warm mode, beside other ways to do it"""
    keys = {"warm": "mode = warm", "padded": ""}
    sections = {f"{way}-{size}": keys[way] for way in keys for size in WARM_SIZES}
    result = Result({"means": [], "leaks": []})
    built("leakage-neighbour")
    for kind, rate in itertools.product(NEIGHBOURS, sorted({setting.rate, WARM_RATE})):
        path, label = setting.policy(sections), {"neighbour": kind, "rate": f"{rate:g}"}
        cases = [("none", "all"), ("warm-16", "all"), ("warm-16", 32), ("warm-16", 0)]
        with neighbour(kind, _cpu()):
            costs = _warm_costs(setting, path, rate)
            judged = [
                _judged(setting, [built("leakage-warm"), name, 128, lines], path, 15_000, 20)
                for name, lines in cases
            ]
        names = ("unprotected, all evicted", "all evicted", "32 evicted", "none evicted")
        result.tables["means"] += [label | line for line in costs.values()]
        result.tables["leaks"].append(
            {**label, **dict(zip(names, map(_spelt, judged), strict=True))}
        )
        measure, ratio = f"warm, 16 bytes, rate {rate:g}, neighbour: {kind}", costs[16]["warm"]
        assert isinstance(ratio, Figure)
        result.targets.append(Target(measure, ratio, "at most", 2.5, _verdict(*judged)))
    result.notes.append(
        '"timed" only reads the clock around the work, which no pad can beat. The leak tests have '
        "the budgets of 16 bytes. selftests/warm/compare.py has more sizes and keys."
    )
    return result


def _trace_times(setting: Setting, command: Command, path: Path) -> NDArray[np.float64]:
    """For each process and way, the mean without the slowest tenth, less that of an empty call."""
    means = []
    for _ in setting.repeat(PROCESSES):
        ns = np.sort(np.loadtxt(io.BytesIO(run(command, _cpu(), path)[0]), ndmin=2), axis=0)
        empty, *ways = ns[: len(ns) - len(ns) // 10].mean(axis=0)
        means.append(np.array(ways) - empty)
    return np.array(means).T


def _trace_row(setting: Setting, work: Workload, build: str, kind: str, result: Result) -> None:
    libraries = [built(f"workloads-{name}{build}.so") for name in ("plain", "converted")]
    path, program = setting.policy({}), built("leakage-workload")
    command = [built("workload-cost"), *libraries, work.function, setting.count(work.milliseconds)]
    with neighbour(kind, _cpu()):
        plain, converted, plain_flushed, converted_flushed = _trace_times(setting, command, path)
        # With room for a busy SMT sibling, and for loading the tables again.
        budget_ns = round(1.5 * converted.max()) + 500
        judged = [
            _judged(
                setting,
                [program, library, work.function, "cold", ns],
                path,
                work.samples,
                work.bound_ns,
            )
            for library, ns in ((libraries[0], 0), (libraries[1], 0), (libraries[1], budget_ns))
        ]
    label: Line = {"workload": work.name, "target": build[1:] or "sse2", "neighbour": kind}
    ratio = Figure.of(converted / plain, "×")
    result.tables["costs"].append(
        label
        | {
            "plain": Figure.of(plain, "ns"),
            "converted": ratio,
            "plain, flushed": Figure.of(plain_flushed, "ns"),
            "converted over that": Figure.of(converted / plain_flushed, "×"),
            "both flushed": Figure.of(converted_flushed / plain_flushed, "×"),
        }
    )
    verdicts = dict(zip(("plain", "converted", "padded"), map(_spelt, judged), strict=True))
    result.tables["leaks"].append({**label, **verdicts, "budget": single(budget_ns, "ns")})
    if work.goal and build == work.builds[-1]:
        measure = f"{work.name}, {label['target']}, neighbour: {kind}"
        result.targets.append(Target(measure, ratio, "at most", work.goal, _verdict(*judged)))


def trace(setting: Setting) -> Result:
    """Øzone's workloads with a constant trace, against warm and flushed baselines"""
    result = Result({"costs": [], "leaks": []})
    has_avx2 = "avx2" in Path("/proc/cpuinfo").read_text().split()
    built("leakage-neighbour")
    for work in WORKLOADS:
        for build, kind in itertools.product(work.builds if has_avx2 else [""], NEIGHBOURS):
            _trace_row(setting, work, build, kind, result)
    result.notes.append(
        "Costs are before any padding. Øzone compares resident code with a baseline whose caches "
        'and predictors were flushed, as "converted over that" does.'
    )
    if not has_avx2:
        result.notes.append("Left out the builds for AVX2, which this CPU lacks.")
    return result
