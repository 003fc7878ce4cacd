# SPDX-License-Identifier: MIT
"""Decides whether timings tell classes of input apart. docs/judging.md gives the method."""

import enum
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from fixedtime.judge import significance
from fixedtime.judge.significance import Estimate
from fixedtime.timings import Timings
from fixedtime.timings.pairs import Flags, Times, order_fault, pair_up
from fixedtime.units import format_time

ALPHA = 1e-6
MIN_SAMPLES = 1000
# A stated bound decides for itself how many samples are enough, down to this many.
MIN_SAMPLES_WITH_BOUND = 100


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

    @property
    def bound_ns(self) -> float | None:
        """The largest shift that the data still allow."""
        return self.shift.largest_ns if self.shift else None


@dataclass(frozen=True)
class _Comparison:
    names: tuple[str, str]
    fault: str | None
    pairs: int
    p_values: dict[str, float]
    mean_difference: Estimate | None = None
    shift: Estimate | None = None

    @property
    def p_value(self) -> float:
        return min(self.p_values.values()) * len(self.p_values) if self.p_values else 1.0

    @property
    def bound_ns(self) -> float:
        return self.shift.largest_ns if self.shift else np.inf


def judge(
    classes: ArrayLike,
    ns: ArrayLike,
    bound_ns: float | None = None,
    alpha: float = ALPHA,
    names: Sequence[str] | None = None,
) -> Judgement:
    """Judges samples given in the order in which they were taken.

    `classes` holds a label for each sample, or an index into `names` if that is given.
    """
    return judge_timings(Timings.of(classes, ns, names), bound_ns, alpha)


def judge_timings(
    timings: Timings, bound_ns: float | None = None, alpha: float = ALPHA
) -> Judgement:
    if not 0 < alpha < 1:
        raise ValueError(f"alpha is {alpha}; it must lie between 0 and 1")
    comparisons = [
        _compare(timings, first, second, alpha)
        for first, second in itertools.combinations(range(len(timings.names)), 2)
    ]
    strongest = min(comparisons, key=lambda c: (c.p_value, -c.bound_ns))
    p_value = min(1.0, strongest.p_value * len(comparisons))
    shown = strongest if p_value <= alpha else max(comparisons, key=lambda c: c.bound_ns)

    # Halfway to the ladder's first rung, which is twice the budget.
    late_ns = 1.5 * float(np.median(timings.ns))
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
    )
    if p_value <= alpha:
        limit = alpha / len(comparisons) / len(shown.p_values)
        tests = ", ".join(name for name, p in shown.p_values.items() if p <= limit)
        return replace(result, verdict=Verdict.LEAK, reason=f"the classes differ ({tests})")
    if doubt := _doubt(shown, min(c.samples for c in result.classes), bound_ns):
        return replace(result, verdict=Verdict.INCONCLUSIVE, reason=doubt)
    return result


def _doubt(weakest: _Comparison, samples: int, bound_ns: float | None) -> str | None:
    """Why finding no difference is not yet a pass."""
    needed = MIN_SAMPLES if bound_ns is None else MIN_SAMPLES_WITH_BOUND
    if samples < needed:
        return f"too few samples: a class has {samples:,}; take at least {needed:,} of each"
    if weakest.fault:
        return weakest.fault
    if bound_ns is not None and weakest.bound_ns > bound_ns:
        more = float(f"{samples * (1.25 * weakest.bound_ns / bound_ns) ** 2:.2g}")
        return (
            f"the data allow a shift of {format_time(weakest.bound_ns)}, above the bound of "
            f"{format_time(bound_ns)}; start again with about {more:,.0f} samples of each class"
        )
    return None


def _compare(timings: Timings, first: int, second: int, alpha: float) -> _Comparison:
    names = timings.names[first], timings.names[second]
    flags: Flags = timings.classes == second
    ns: Times = timings.ns
    if len(timings.names) > 2:
        chosen = flags | (timings.classes == first)
        flags, ns = flags[chosen], ns[chosen]
    if not ns.any():
        return _Comparison(names, "every time is zero; use a finer clock", 0, {})
    if fault := order_fault(flags, ns):
        return _Comparison(names, fault, 0, {})
    a, b = pair_up(flags, ns)
    if len(a) < 2:
        return _Comparison(names, "the classes were never sampled close together", len(a), {})
    p_values = significance.p_values(a, b)
    difference = b - a
    mean = significance.mean_difference(difference, alpha)
    shift = significance.shift(difference, abs(float(a.mean())), alpha)
    return _Comparison(names, None, len(a), p_values, mean, shift)


def _summarise(timings: Timings, index: int, late_ns: float, alpha: float) -> ClassSummary:
    ns = timings.of_class(index)
    median, p99 = map(float, np.quantile(ns, [0.5, 0.99]))
    late = int(np.count_nonzero(ns > late_ns))
    limit = significance.rate_limit(late, len(ns), alpha)
    return ClassSummary(
        timings.names[index], len(ns), median, float(ns.mean()), p99, float(ns.max()), late, limit
    )
