# SPDX-License-Identifier: MIT
"""Builds and runs the benchmarks' programs, and gets budgets from the profiler."""

import contextlib
import functools
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray
from rich.console import Console

import evidence.sampling
from bench.results import Line, single
from fixedtime import launch
from fixedtime.errors import UserError
from fixedtime.profile import budgets, plans, recording, tail
from fixedtime.system import machine
from harness.support import PROGRAMS, ROOT, write_policy

# As interleave.c and Signing.java write it.
ROW = np.dtype([("method", "u1"), ("class", "u1"), ("late", "u1"), ("step", "u1"), ("ns", "f4")])
SMOKE_SHARE = 0.02
TIMEOUT_S = 900
FLOOR_RATE = 0.01
LOADS = ("idle", "light")  # what else runs on the timed CPU

Rows = NDArray[np.void]
Command = Sequence[object]
console = Console(stderr=True, highlight=False, markup=False)


@dataclass(frozen=True)
class Setting:
    smoke: bool
    asked_rate: float | None  # of overruns, for the profiler; None is its default
    folder: Path  # for policies and keys
    loads: Sequence[str] = LOADS

    @property
    def rate(self) -> float:
        return self.asked_rate or budgets.DEFAULT_RATE

    def seconds(self, full: float) -> float:
        return full * SMOKE_SHARE if self.smoke else full

    def count(self, full: int) -> int:
        return max(2, round(self.seconds(full)))

    def repeat(self, full: int) -> Iterator[int]:
        """Counts the repetitions, and shows how far they are."""
        total = 1 if self.smoke else full
        # Nothing animates, as that would run beside the timed program.
        for index in range(total):
            if console.is_terminal:
                console.print(f"  run {index + 1} of {total}", end="\r")
            yield index

    def policy(self, sections: Mapping[str, str], name: str = "policy.ini") -> Path:
        text = "".join(f"[{section}]\n{keys}\n" for section, keys in sections.items())
        return Path(write_policy(self.folder, text, name))


def _run(command: Command, env: Mapping[str, object], stdout: IO[bytes]) -> None:
    words = list(map(str, command))
    try:
        result = subprocess.run(
            words,
            env={**os.environ, **{name: str(value) for name, value in env.items()}},
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            timeout=TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UserError(f"{words[0]}: {error}") from None
    if result.returncode:
        raise UserError(f"{' '.join(words)} ended with {result.returncode}:\n{result.stderr}")


def output(command: Command, policy: Path | None = None, **env: object) -> bytes:
    """Through a file: the reader of a pipe would wake, and run beside the timed program."""
    with tempfile.TemporaryFile() as file:
        _run(command, env | ({"FIXEDTIME_POLICY": policy} if policy else {}), file)
        file.seek(0)
        return file.read()


def rows(command: Command, policy: Path | None = None) -> Rows:
    return np.frombuffer(output(command, policy), ROW)


def make(target: object) -> None:
    output(["make", "-s", f"-j{os.cpu_count()}", "-C", ROOT, target])


@functools.cache
def built(name: str) -> Path:
    """A file under build/selftests, or one given relative to it, brought up to date."""
    path = Path(os.path.normpath(PROGRAMS / name))
    make(path.relative_to(ROOT))
    return path


def timed_cpu() -> int:
    return max(os.sched_getaffinity(0))


def on_timed_cpu(command: Command) -> Command:
    return ["taskset", "-c", timed_cpu(), *command]


def pinned() -> contextlib.AbstractContextManager[None]:
    """The same for this process, and so for all that it starts."""
    return machine.on_cpus({timed_cpu()})


def neighbour(load: str) -> contextlib.AbstractContextManager[None]:
    built("leakage-neighbour")
    return evidence.sampling.neighbour("none" if load == "idle" else load, timed_cpu())


def muffled(command: Command, log: Path | None = None) -> list[str]:
    """Drops the output of a command that inherits our streams. Its errors may go to a log."""
    script = 'exec "$@" >/dev/null' + (' 2>"$0"' if log else "")
    return ["sh", "-c", script, *map(str, (log or "sh", *command))]


def profile_work(
    command: Command, policy: Path, is_over: Callable[[], bool] = lambda: False
) -> plans.Work:
    """The samples that `fixedtime profile` would take. A server runs until `is_over`."""
    words = list(map(str, command))
    environment = launch.environment(policy, words, need_budgets=False)
    # The helper must not load into the shell, which has none of the hooked code.
    preload = ["env", f"LD_PRELOAD={environment.pop('LD_PRELOAD', '')}"]
    log = policy.with_suffix(".log")
    try:
        recorded = recording.record(muffled([*preload, *words], log), environment, is_over)
    except UserError:
        raise UserError(f"{words[0]} failed while profiled:\n{log.read_text()}") from None
    return plans.Work(recorded.samples.copy(), recorded.kinds)


def profile(command: Command, policy: Path) -> Rows:
    return profile_work(command, policy).samples


def plan(work: plans.Work, rate: float | None) -> plans.Plan:
    """What `fixedtime profile` would write, with its default margin."""
    return plans.plan(work, rate, budgets.DEFAULT_MARGIN)


def unstalled(work: plans.Work) -> tuple[float, float]:
    """The mean and the 99th percentile that the work would have with no stall or public step."""
    samples = work.samples[work.samples["key_step"] == 0]
    ns, stalled_ns = budgets.charged(samples, False, 0), samples["stalled_ns"].astype(float)
    calls = tail.Calls(ns, stalled_ns)
    median, highest = np.quantile(ns, [0.5, 1 - FLOOR_RATE])
    candidates = np.geomspace(median, highest, tail.CANDIDATES)
    fitting = (each for each in candidates if calls.fit_unstalled(each, FLOOR_RATE))
    return float(ns.mean() - stalled_ns.mean()), float(next(fitting, candidates[-1]))


def percentiles(work: plans.Work) -> Line:
    """Of the calls with no public step, and the share of the spins beside them that stalled."""
    samples = work.samples[work.samples["key_step"] == 0]
    ns = budgets.charged(samples, False, 0)
    line: Line = {f"{p:g}%": single(np.percentile(ns, p), "ns") for p in (1, 50, 90, 99, 99.9)}
    return line | {"spins stalled": single(np.mean(samples["stalled_ns"] > 0), "share")}


def spelled(plan: plans.Plan) -> str:
    return "".join(f"{key} = {value}\n" for key, value in plan.keys().items())


@functools.cache
def has_real_time() -> bool:
    return not subprocess.run(["chrt", "--fifo", "99", "true"], capture_output=True).returncode
