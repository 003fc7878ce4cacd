# SPDX-License-Identifier: MIT
"""Decides whether timings tell classes of input apart. fixedtime-analyze(1) gives the method."""

import enum
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from fixedtime.judge.bound import rate_limit
from fixedtime.judge.comparison import Comparison, compare
from fixedtime.judge.significance import Estimate
from fixedtime.timings import Timings
from fixedtime.units import format_time

ALPHA = 1e-6
MIN_SAMPLES = 1000
# A stated bound decides for itself how many samples are enough, down to this many.
MIN_SAMPLES_WITH_BOUND = 100
# A class with too few samples is left out of a pass if it has under this share of the commonest's.
RARE_SHARE = 0.1


class Verdict(enum.StrEnum):
    NO_LEAK = "no leak"
    LEAK = "leak"
    INCONCLUSIVE = "inconclusive"

    @property
    def exit_status(self) -> int:
        return {Verdict.NO_LEAK: 0, Verdict.LEAK: 1, Verdict.INCONCLUSIVE: 3}[self]


@dataclass(frozen=True)
class ClassSummary:
    name: str
    samples: int
    median_ns: float
    mean_ns: float
    p99_ns: float
    max_ns: float
    late: int  # samples above Judgement.late_threshold_ns
    late_rate_limit: float  # the highest rate of those that the data allow


@dataclass(frozen=True)
class Judgement:
    """With over two classes, the figures are those of the two that decided the verdict."""

    verdict: Verdict
    reason: str
    alpha: float
    classes: tuple[ClassSummary, ...]
    compared: tuple[str, str]  # differences are the second minus the first
    pairs: int
    p_values: dict[str, float]  # by test; empty if the samples could not be compared
    p_value: float  # the smallest, corrected for every test and every two classes
    mean_difference: Estimate | None
    shift: Estimate | None  # the same, with stalls and late exits clipped
    late_threshold_ns: float
    required_bound_ns: float | None
    later_shift: Estimate | None = None  # of the calls that follow each class
    late_excess_ns: float = 0.0  # how far late calls may move the mean, if one class has more
    coarse_step_ns: float = 0.0  # the clock's step, if rounding to it widened the intervals
    short_process_bound_ns: float | None = None  # if the run joins over 32 processes
    too_rare: tuple[str, ...] = ()  # classes that the verdict does not cover

    @property
    def bound_ns(self) -> float | None:
        """The largest leak that the data still allow."""
        if not self.shift:
            return None
        later_ns = self.later_shift.largest_ns if self.later_shift else 0.0
        return max(self.shift.largest_ns, later_ns, self.late_excess_ns)


def judge(
    classes: ArrayLike,
    ns: ArrayLike,
    bound_ns: float | None = None,
    alpha: float = ALPHA,
    names: Sequence[str] | None = None,
    processes: int | None = None,
) -> Judgement:
    """Judges samples given in the order in which they were taken.

    `classes` holds a label for each sample, or an index into `names` if that is given.
    `processes` is the number of runs of equal length that were joined, if it is known.
    """
    return judge_timings(Timings.of(classes, ns, names), bound_ns, alpha, processes)


def judge_timings(
    timings: Timings,
    bound_ns: float | None = None,
    alpha: float = ALPHA,
    processes: int | None = None,
) -> Judgement:
    if not 0 < alpha < 1:
        raise ValueError(f"alpha is {alpha}; it must lie between 0 and 1")
    if processes is not None and processes < 1:
        raise ValueError(f"processes is {processes}; it must be at least 1")
    comparisons = [
        compare(timings, first, second, alpha, processes)
        for first, second in itertools.combinations(range(len(timings.names)), 2)
    ]
    strongest = min(comparisons, key=lambda c: (c.p_value, -c.bound_ns))
    p_value = min(1.0, strongest.p_value * len(comparisons))
    needed = MIN_SAMPLES if bound_ns is None else MIN_SAMPLES_WITH_BOUND
    rare = _too_rare(timings, needed)
    common = [c for c in comparisons if rare.isdisjoint(c.names)]
    shown = strongest if p_value <= alpha else max(common, key=lambda c: c.bound_ns)

    # Halfway to the ladder's first rung, which is twice the budget.
    median = float(np.median(timings.ns))
    late_ns = median + abs(median) / 2
    result = Judgement(
        verdict=Verdict.NO_LEAK,
        reason=f"no test rejects, and any shift is under {format_time(shown.bound_ns)}"
        if shown.shift
        else "",
        alpha=alpha,
        classes=tuple(_summarise(timings, i, late_ns, alpha) for i in range(len(timings.names))),
        compared=shown.names,
        pairs=shown.pairs,
        p_values=shown.p_values,
        p_value=p_value,
        mean_difference=shown.mean_difference,
        shift=shown.shift,
        late_threshold_ns=late_ns,
        required_bound_ns=bound_ns,
        later_shift=shown.later_shift,
        late_excess_ns=shown.late_excess_ns,
        coarse_step_ns=shown.coarse_step_ns,
        short_process_bound_ns=shown.short_process_bound_ns,
        too_rare=tuple(name for name in timings.names if name in rare - set(shown.names)),
    )
    if p_value <= alpha:
        limit = alpha / len(comparisons) / len(shown.p_values)
        tests = ", ".join(name for name, p in shown.p_values.items() if p <= limit)
        return replace(result, verdict=Verdict.LEAK, reason=f"the classes differ ({tests})")
    fewest = min(c.samples for c in result.classes if c.name not in rare)
    if doubt := _doubt(shown, fewest, needed, bound_ns):
        return replace(result, verdict=Verdict.INCONCLUSIVE, reason=doubt)
    return result


def _too_rare(timings: Timings, needed: int) -> set[str]:
    """A class whose few times lie outside all others' is not left out, and so denies a pass."""
    counts = np.bincount(timings.classes)
    is_rare = counts < min(needed, RARE_SHARE * counts.max())
    if not is_rare.any() or np.count_nonzero(~is_rare) < 2:
        return set()
    low, high = np.quantile(timings.ns[~is_rare[timings.classes]], [0.001, 0.999])
    rare = np.flatnonzero(is_rare).tolist()
    return {timings.names[i] for i in rare if low <= np.median(timings.of_class(i)) <= high}


def _doubt(weakest: Comparison, samples: int, needed: int, bound_ns: float | None) -> str | None:
    """Why finding no difference is not yet a pass."""
    if samples < needed:
        return f"too few samples: a class has {samples:,}; take at least {needed:,} of each"
    if weakest.fault:
        return weakest.fault
    if bound_ns is None or weakest.bound_ns <= bound_ns:
        return None
    above = f"{format_time(weakest.bound_ns)}, above the bound of {format_time(bound_ns)}"
    if weakest.late_excess_ns == weakest.bound_ns:
        return (
            f"one class seems to be late more often, which may move its mean by {above}; "
            f"start again with about {4 * samples:,} samples of each class"
        )
    if weakest.coarse_step_ns > bound_ns:
        return (
            f"most times are equal, on a clock whose step may be "
            f"{format_time(weakest.coarse_step_ns)}, so rounding can hide a shift of {above}; "
            "use a finer clock, and write its readings unrounded"
        )
    more = float(f"{samples * (1.25 * weakest.bound_ns / bound_ns) ** 2:.2g}")
    return (
        f"the data allow a shift of {above}; "
        f"start again with about {more:,.0f} samples of each class"
    )


def _summarise(timings: Timings, index: int, late_ns: float, alpha: float) -> ClassSummary:
    ns = timings.of_class(index)
    median, p99 = map(float, np.quantile(ns, [0.5, 0.99]))
    late = int(np.count_nonzero(ns > late_ns))
    limit = rate_limit(late, len(ns), alpha)
    return ClassSummary(
        timings.names[index], len(ns), median, float(ns.mean()), p99, float(ns.max()), late, limit
    )
