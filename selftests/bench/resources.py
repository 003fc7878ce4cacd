# SPDX-License-Identifier: MIT
"""What fixedtime uses beside the caller's time: system calls, CPU, memory and others' switches."""

import json
import os
from pathlib import Path

import numpy as np

from bench.latency import EMPTY_BUDGET_NS
from bench.results import Figure, Line, Result, Target, labelled, single
from bench.sampling import Command, Setting, built, output
from fixedtime import timings
from harness.hooking import HELPER
from harness.support import FIXEDTIME, ROOT

SHORT = f"budget = {EMPTY_BUDGET_NS}ns"
SLEEP_BUDGET_NS = 10_000_000
SPIN_NS = 1000
MEMORY_THREADS = 64
KIB = 1024
NS_PER_INSTRUCTION = 4  # under scripts/vm --icount


def _usage(
    policy: Path, method: str, threads: int, calls: int, budget: int = 0, prefix: Command = ()
) -> dict[str, float]:
    command = [*prefix, built("bench-usage"), method, budget, threads, calls]
    used: dict[str, float] = json.loads(output(command, policy))
    return used


def system_calls(setting: Setting) -> Result:
    """System calls for each call, counted by strace"""
    policy, log = setting.policy({"fixedtime": SHORT}), setting.folder / "strace"

    def counted(method: str, calls: int) -> int:
        strace = ["strace", "--follow-forks", "--summary-only", "--summary-columns=calls"]
        _usage(policy, method, 1, calls, 100_000, [*strace, "--output", log])
        return int(log.read_text().splitlines()[-1].split()[0])

    def for_each(method: str, calls: int) -> Figure:
        """Two runs, so that start-up cancels out."""
        return single((counted(method, 2 * calls) - counted(method, calls)) / calls, "")

    ours = for_each("fixedtime", max(setting.count(1_000_000), 50_000))
    lines: list[Line] = [{"method": "fixedtime", "system calls": ours}]
    lines.append({"method": "sleep", "system calls": for_each("sleep", 500)})
    target = Target("System calls for each short call", ours, "at most", 1 / 200)
    return Result({"methods": lines}, [target])


def hook(setting: Setting) -> Result:
    """A hook, beside a direct call of the library"""
    policy = setting.policy({"test": "hook = libsubject.so:subject_add\nbudget = 500ns"})
    command = [built("hooks/cost")]
    runs = [output(command, policy, LD_PRELOAD=HELPER).split() for _ in setting.repeat(9)]
    hooked, direct = np.array(runs, float).T
    line: Line = {"hooked": Figure.of(hooked, "ns"), "direct": Figure.of(direct, "ns")}
    target = Target("A hook, over a direct call", Figure.of(hooked - direct, "ns"), "at most", 100)
    return Result({"medians": [line]}, [target])


def sleeping(setting: Setting) -> Result:
    """The CPU's share of a wait of 10 ms"""
    budget = f"budget = {SLEEP_BUDGET_NS}ns"
    policy = setting.policy({"wait-sleep": f"{budget}\nwait = sleep", "wait-spin": budget})
    calls = {"wait-sleep": setting.count(100), "wait-spin": setting.count(20)}
    calls["sleep"] = calls["wait-spin"]
    runs = [
        {name: _usage(policy, name, 1, count, SLEEP_BUDGET_NS) for name, count in calls.items()}
        for _ in setting.repeat(5)
    ]
    shares = {
        name: Figure.of((run[name]["cpu_ns"] / run[name]["wall_ns"] for run in runs), "share")
        for name in calls
    }
    lines: list[Line] = [
        {
            "method": name,
            "mean": Figure.of((run[name]["wall_ns"] / count for run in runs), "ns"),
            "on the CPU": shares[name],
            "overtimes": single(np.mean([run[name]["overtimes"] for run in runs]) / count, "share"),
        }
        for name, count in calls.items()
    ]
    target = Target(
        "Time on the CPU in 10 ms of `wait = sleep`", shares["wait-sleep"], "at most", 0.05
    )
    return Result(
        {"methods": lines}, [target], ['"sleep" is the baseline; the rest are fixedtime.']
    )


def threads(setting: Setting) -> Result:
    """Two threads that share an interval, beside one"""
    if len(os.sched_getaffinity(0)) < 2:
        return Result({}, notes=["Skipped: it needs two CPUs."])
    policy, calls = setting.policy({"fixedtime": SHORT}), setting.count(100_000)
    rates: dict[str, list[list[float]]] = {"fixedtime": [], "spin": []}
    for _ in setting.repeat(21):
        for name, runs in rates.items():
            used = {n: _usage(policy, name, n, calls, SPIN_NS) for n in (1, 2)}
            runs.append([n * calls * 1e9 / use["wall_ns"] for n, use in used.items()])
    lines: list[Line] = []
    gains = {}
    for name, runs in rates.items():
        one, two = np.array(runs).T
        gains[name] = Figure.of(two / one, "×")
        speed = single(np.median(one), "calls/s")
        lines.append({"method": name, "one thread": speed, "two threads": gains[name]})
    target = Target("Two threads' calls, over one thread's", gains["fixedtime"], "at least", 1.9)
    return Result({"methods": lines}, [target], ["A plain spin shares nothing: it is the ceiling."])


def memory(setting: Setting) -> Result:
    """The library's memory for each thread"""
    hooked = setting.policy({"h": f"hook = bench-usage:bench_nothing\n{SHORT}"}, "hooked.ini")
    direct = setting.policy({"fixedtime": SHORT})
    run = [FIXEDTIME, "run", "--policy", hooked, "--"]
    base = _usage(direct, "none", MEMORY_THREADS, 1000)
    uses = {
        "no call": base,
        "direct": _usage(direct, "fixedtime", MEMORY_THREADS, 1000),
        "hooked": _usage(hooked, "none", MEMORY_THREADS, 1000, prefix=run),
    }
    lines: list[Line] = [
        labelled(
            "calls", name, {kind: single(use[kind] / KIB, "KiB") for kind in ("mapped", "resident")}
        )
        for name, use in uses.items()
    ]
    most = max(max(use["mapped"], use["resident"]) for use in uses.values())
    target = Target("Memory for each thread", single(most / KIB, "KiB"), "at most", 64)
    return Result({"memory": lines}, [target], ["The module adds two pages for each thread."])


def switches(setting: Setting) -> Result:
    """Unprotected processes' context switches with the module loaded, in guest instructions"""
    ways, program = ("pipe", "yield"), built("bench-switches")
    policy = setting.policy({"fixedtime": "budget = 60s\nwait = sleep\nrequire = isolation"})
    measure = "; ".join(f"{program} {way}" for way in ways)
    # The sleeper keeps a thread attached, in case the module idles while there is none.
    script = f"""set -e; umask 022; echo '{policy.read_text()}' >/tmp/policy.ini
        for round in 1 2 3; do
            {measure}; insmod $FIXEDTIME_MODULE; {measure}
            FIXEDTIME_POLICY=/tmp/policy.ini {built("bench-usage")} fixedtime 0 1 1 & sleep 0.2
            {measure}; kill -KILL $!; wait $! || true; sleep 0.2; rmmod fixedtime
        done"""
    guest = [ROOT / "scripts/vm", "--icount", "--no-module", "--", "sh", "-c", script]
    counts = np.array(output(guest).split(), float).reshape(-1, 3, len(ways)) / NS_PER_INSTRUCTION
    lines: list[Line] = []
    targets = []
    for way, (absent, loaded, in_use) in zip(ways, counts.T, strict=True):
        states = {"no module": absent, "loaded": loaded, "a thread attached": in_use}
        lines.append(labelled("switch by", way, {k: Figure.of(v, "") for k, v in states.items()}))
        more = Figure.of(np.maximum(loaded, in_use) / absent - 1, "share")
        targets.append(
            Target(
                f"Guest instructions that the module adds to others' switches by {way}",
                more,
                "at most",
                0.02,
            )
        )
    return Result({"instructions": lines}, targets)


def analyze(setting: Setting) -> Result:
    """fixedtime analyze on one million samples and on ten million"""
    random, report = np.random.default_rng(), setting.folder / "time"
    files = {count: setting.folder / f"{count}.csv" for count in map(setting.count, (10**6, 10**7))}
    for count, path in files.items():
        ns = np.rint(random.normal(500, 10, count))
        timings.write(path, timings.Timings.of(random.integers(0, 2, count), ns))

    def cost(path: Path) -> list[float]:
        output(["time", "--format=%e %M", "--output", report, FIXEDTIME, "analyze", path])
        return list(map(float, report.read_text().split()))

    seconds, kib = np.array([[cost(path) for path in files.values()] for _ in setting.repeat(3)]).T
    lines: list[Line] = [
        {"samples": count, "time": Figure.of(s * 1e9, "ns"), "memory": Figure.of(k / KIB, "MiB")}
        for count, s, k in zip(files, seconds, kib, strict=True)
    ]
    growth, peak = Figure.of(seconds[1] / seconds[0], "×"), Figure.of(kib[1] / KIB, "MiB")
    targets = [
        Target(
            "`analyze`: the time for ten million samples, over that for a million",
            growth,
            "under",
            15,
        ),
        Target("`analyze`: the memory for ten million samples", peak, "under", 1024),
    ]
    return Result({"sizes": lines}, targets)
