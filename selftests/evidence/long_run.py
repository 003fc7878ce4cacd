# SPDX-License-Identifier: MIT
"""The paper's 600 million samples of the short loop, judged from histograms.

That many do not fit the judge's memory. Each process has its own layout, and a leak's sign can
follow it, so the classes are compared within each process and the evidence is then added up.
"""

import math
import os
import queue
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from evidence import sampling, subjects
from evidence.cells import Cell
from fixedtime.judge import ALPHA, Verdict
from fixedtime.units import format_time

CELL = Cell("1 or 40 turns", subjects.api("count", 1, 40), 500, 5_000_000, 120)
BINS = 1 << 15  # of one nanosecond; the last takes all that is longer
LEAST_IN_A_BIN = 100
CLIP_QUANTILE = 0.95
MOST_SAMPLERS = 2
TESTS = 3


@dataclass(frozen=True)
class Contrast:
    """How the two classes differ in one process."""

    chi_square: float
    freedom: int
    shift_ns: float
    variance: float


def contrast(classes: NDArray[np.uint8], ns: NDArray[np.float64]) -> Contrast:
    bins = np.minimum(ns, BINS - 1).astype(np.int64)
    counts = np.bincount(bins + BINS * classes.astype(np.int64), minlength=2 * BINS).reshape(2, -1)
    both = counts.sum(axis=0)
    common = both >= LEAST_IN_A_BIN
    table = np.column_stack([counts[:, common], counts[:, ~common].sum(axis=1)])
    chi_square, _, freedom, _ = stats.chi2_contingency(table[:, table.any(axis=0)], False)
    clip = np.searchsorted(both.cumsum(), CLIP_QUANTILE * len(ns))
    values, sizes = np.minimum(np.arange(BINS), clip), counts.sum(axis=1)
    means = counts @ values / sizes
    variances = counts @ values**2 / sizes - means**2
    return Contrast(chi_square, freedom, means[1] - means[0], (variances / sizes).sum())


def combine(contrasts: list[Contrast]) -> tuple[float, float, float]:
    """The shift, the bound on it, and the p-value that all the tests give together."""
    shifts, variances = np.array([(c.shift_ns, c.variance) for c in contrasts]).T
    shift_ns, error_ns = shifts.mean(), math.sqrt(variances.sum()) / len(contrasts)
    p_values = (
        stats.chi2.sf(sum(c.chi_square for c in contrasts), sum(c.freedom for c in contrasts)),
        stats.chi2.sf((shifts**2 / variances).sum(), len(contrasts)),
        2 * stats.norm.sf(abs(shift_ns) / error_ns),
    )
    bound_ns = abs(shift_ns) + stats.norm.isf(ALPHA / 2) * error_ns
    return shift_ns, bound_ns, min(1.0, TESTS * min(p_values))


def report() -> Verdict:
    cpus: queue.Queue[int] = queue.Queue()
    for cpu in sorted(os.sched_getaffinity(0))[-MOST_SAMPLERS:]:
        cpus.put(cpu)
    samplers = cpus.qsize()

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(samplers) as pool:
        path = sampling.write_policy(CELL, Path(scratch))

        def process(protected: bool) -> Contrast:
            cpu = cpus.get()
            try:
                os.sched_setaffinity(0, {cpu})  # so that this thread's sums disturb no sampler
                command = [*CELL.subject.command(protected, Path(scratch)), CELL.samples]
                return contrast(*sampling.parse(*sampling.run(command, cpu, path)))
            finally:
                cpus.put(cpu)

        gap_ns, _, control_p = combine([pool.submit(process, False).result()])
        contrasts = []
        for done, each in enumerate(pool.map(process, [True] * CELL.processes), 1):
            contrasts.append(each)
            print(f"[{done}/{CELL.processes}] processes", file=sys.stderr)

    shift_ns, bound_ns, p_value = combine(contrasts)
    verdict = Verdict.LEAK if p_value <= ALPHA else Verdict.NO_LEAK
    if control_p > ALPHA:
        verdict = Verdict.INCONCLUSIVE
    largest_ns = max(abs(each.shift_ns) for each in contrasts)
    print(
        f"{CELL.samples * CELL.processes:,} calls in {CELL.processes} processes, {samplers} at a "
        f"time. Unprotected: {format_time(gap_ns)}. Protected: a shift of {format_time(shift_ns)}, "
        f"under {format_time(bound_ns)}; at most {format_time(largest_ns)} "
        f"in one process; p = {p_value:.1g}: {verdict}."
    )
    return verdict
