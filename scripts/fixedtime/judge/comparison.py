# SPDX-License-Identifier: MIT
"""Runs every test and estimate on two classes."""

from dataclasses import dataclass

import numpy as np

from fixedtime.judge import bound, later, significance, stretches
from fixedtime.judge.significance import Estimate, best_of
from fixedtime.timings import Timings, pairs
from fixedtime.timings.pairs import Flags, Places, Times

# Pairs that must follow short processes come from blocks of this many samples of a class.
# A run longer than LONG_RUN has neighbours enough, which cost less to find.
CLOSE_SAMPLES = 8
LONG_RUN = 1 << 21


@dataclass(frozen=True)
class Comparison:
    names: tuple[str, str]
    fault: str | None
    pairs: int
    p_values: dict[str, float]
    mean_difference: Estimate | None = None
    shift: Estimate | None = None
    later_shift: Estimate | None = None
    late_excess_ns: float = 0.0
    coarse_step_ns: float = 0.0
    short_process_bound_ns: float | None = None

    @property
    def p_value(self) -> float:
        return min(self.p_values.values()) * len(self.p_values) if self.p_values else 1.0

    @property
    def bound_ns(self) -> float:
        if not self.shift:
            return np.inf
        later_ns = self.later_shift.largest_ns if self.later_shift else 0.0
        return max(self.shift.largest_ns, later_ns, self.late_excess_ns)


def compare(
    timings: Timings, first: int, second: int, alpha: float, processes: int | None
) -> Comparison:
    names = timings.names[first], timings.names[second]
    flags: Flags = timings.classes == second
    ns: Times = timings.ns
    chosen = None
    if len(timings.names) > 2:
        chosen = np.flatnonzero(flags | (timings.classes == first))
        flags, ns = flags[chosen], ns[chosen]
    if not ns.any():
        return Comparison(names, "every time is zero; use a finer clock", 0, {})
    if fault := pairs.order_fault(flags, ns):
        return Comparison(names, fault, 0, {})
    places = pairs.match(flags)
    if len(places[0]) < 2:
        return Comparison(names, "the classes were never sampled close together", 0, {})

    step_ns, half_ns = bound.clock_step(ns), abs(float(np.median(significance.thin(ns)))) / 2
    later_p: list[float] = []
    later_shift = None
    if not later.is_fixed_order(timings.classes, len(timings.names)):
        in_run = places if chosen is None else (chosen[places[0]], chosen[places[1]])
        later_p, later_shift = _later_calls(timings.ns, *in_run, step_ns, alpha)
        later_p.append(later.change_test(flags, ns))
    a, b = ns[places[0]], ns[places[1]]
    del places
    p_values = significance.p_values(a, b)
    difference = b - a
    del a, b

    close = _close_differences(flags, ns)
    by_length = stretches.p_values(close)
    p_values["segments"] = best_of([p_values["segments"], best_of(list(by_length.values()))])
    if later_p:
        p_values["later"] = best_of(later_p)

    huber = bound.Shift(difference, step_ns)
    hinted = [length for length, p in by_length.items() if p <= 10 * bound.HINT]
    unrounded = huber.by_process(close, processes, hinted, alpha)
    shift = bound.allow_for_rounding(unrounded, difference, step_ns)
    return Comparison(
        names,
        None,
        len(difference),
        p_values,
        bound.mean_difference(difference, alpha),
        shift,
        later_shift,
        bound.late_excess(difference - huber.centre, [4 * huber.clip, half_ns], alpha),
        step_ns if shift != unrounded else 0.0,
        None if processes else max(shift.largest_ns, huber.in_short_processes(close, alpha)),
    )


def _close_differences(flags: Flags, ns: Times) -> Times:
    a, b = pairs.neighbours(flags) if len(ns) > LONG_RUN else pairs.match(flags, CLOSE_SAMPLES)
    return ns[b] - ns[a]


def _later_calls(
    ns: Times, first: Places, second: Places, step_ns: float, alpha: float
) -> tuple[list[float], Estimate]:
    """The p-values, and the shift of the next call, or of a later one that hints at more."""
    p_values, shifts = [later.shape_test(ns, first, second)], []
    for lag in later.LAGS:
        difference = later.differences(ns, first, second, lag)
        p_values.append(significance.shift_test(difference, [0.5, 0.99]))
        if lag == 1 or p_values[-1] <= 10 * bound.HINT:
            shift = bound.Shift(difference, step_ns).overall(alpha)
            shifts.append(bound.allow_for_rounding(shift, difference, step_ns))
    return p_values, max(shifts, key=lambda shift: shift.largest_ns)
