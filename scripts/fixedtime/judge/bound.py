# SPDX-License-Identifier: MIT
"""How large a leak the samples still allow: the judge's estimates and their intervals."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from fixedtime.judge import stretches
from fixedtime.judge.significance import Estimate, sign_test, size_quantiles, thin
from fixedtime.timings.pairs import BLOCK_SAMPLES, Times

# Evidence this strong is too weak to call a leak, and too strong to leave out of the bound.
HINT = 1e-4
# Between these shares of tied pairs, noise ceases to carry a shift across the clock's steps.
TIES_HARMLESS, TIES_BLINDING = 0.5, 0.8


def mean_difference(difference: Times, alpha: float) -> Estimate:
    error = float(difference.std()) / math.sqrt(max(len(difference) - 1, 1))
    return _estimate(float(difference.mean()), error, _z(alpha) * error)


class Shift:
    """Huber's estimate: a mean in which a stall counts no more than ordinary noise.

    Unlike a median, it resolves a fraction of a clock step.
    """

    def __init__(self, difference: Times, step_ns: float) -> None:
        centre = float(np.median(thin(difference)))
        middle, wide, widest = size_quantiles(difference - centre, [0.5, 0.7, 0.9])
        # On a busy host a tenth of the pairs hold an overtime, so the widest is a last resort.
        clip = max(4 * middle, 2 * wide) or 2 * widest or step_ns
        for _ in range(3):
            residual = np.clip(difference - centre, -clip, clip)
            inside = max(int(np.count_nonzero(np.abs(residual) < clip)), 1)
            centre += float(residual.sum()) / inside
        self.centre, self.clip, self.residual, self.inside = centre, clip, residual, inside

    def overall(self, alpha: float) -> Estimate:
        """The shift, if it is the same throughout the run."""
        error = float(self.residual.std()) * math.sqrt(len(self.residual)) / self.inside
        # The second term covers steps of the clock too rare to have shown in the variance.
        margin = _z(alpha) * error - self.clip * math.log(alpha) / self.inside
        return _estimate(self.centre, error, margin)

    def by_process(
        self, close: Times, processes: int | None, hinted: list[int], alpha: float
    ) -> Estimate:
        """The same, widened by how far the shifts of joined processes may scatter around it.

        `hinted` has the lengths of the stretches of the differences `close` that seem to differ.
        """
        near = np.clip(close - self.centre, -self.clip, self.clip)
        length = stretches.length_for(self.residual, processes or stretches.PROCESSES)
        if processes == 1:
            usual = 0.0
        elif processes and length < BLOCK_SAMPLES:  # most pairs would straddle two processes
            usual = stretches.scatter(near, stretches.length_for(near, processes), alpha)
        else:
            usual = stretches.scatter(self.residual, max(length, BLOCK_SAMPLES), alpha)
        scatter = max([usual, *(stretches.scatter(near, n, alpha, HINT) for n in hinted)])
        overall = self.overall(alpha)
        margin = max(overall.high_ns - overall.ns, scatter * len(self.residual) / self.inside)
        return _estimate(overall.ns, overall.standard_error_ns, margin)

    def in_short_processes(self, close: Times, alpha: float) -> float:
        """The largest shift that any number of processes of 128 samples or more allow."""
        residual = np.clip(close - self.centre, -self.clip, self.clip)
        scatter = stretches.scatter(residual, stretches.SHORT, alpha)
        return abs(self.centre) + scatter * len(self.residual) / self.inside


def clock_step(ns: Times) -> float:
    """The longest step that the clock can have. If all times are equal, it is the time itself."""
    values = np.unique(np.append(thin(ns), 0))
    gaps = np.diff(values)
    # Arithmetic on floats splits equal readings in their last bits.
    gaps = gaps[gaps > 1e-10 * np.abs(values[1:])]
    return float(gaps.min() if len(gaps) else np.abs(ns).max())


def allow_for_rounding(shift: Estimate, difference: Times, step_ns: float) -> Estimate:
    """Widens the interval by what rounding to the clock's step can hide.

    A shift under one step shows only in calls that it pushes over the edge of a
    step. If nearly all calls stay on one step, there may be none.
    """
    steps = np.abs(thin(difference)) / step_ns
    # Stalls say nothing of the clock, and are left out. More than a few are the noise itself.
    ties, near = np.count_nonzero(steps < 0.5), max(np.count_nonzero(steps < 2.5), 0.8 * len(steps))
    shown = (TIES_BLINDING - ties / near) / (TIES_BLINDING - TIES_HARMLESS)
    if shown >= 1:
        return shift
    hidden = min(step_ns, shift.largest_ns * (1 / shown - 1)) if shown > 0 else step_ns
    return replace(shift, low_ns=shift.low_ns - hidden, high_ns=shift.high_ns + hidden)


def late_excess(difference: Times, thresholds: list[float], alpha: float) -> float:
    """How far late calls may move the mean, if one class seems to have more; else zero.

    The shift clips them, so it says nothing of a class that overruns more often.
    """
    largest = 0.0
    for threshold in thresholds:
        sides = difference[difference > threshold], -difference[difference < -threshold]
        fewer, more = sorted(sides, key=len)
        p = sign_test(len(fewer), len(more))
        # A short run cannot make even a plain imbalance significant.
        common = len(more) - len(fewer) >= 0.05 * len(difference)
        if p <= HINT or (len(more) > 8 * len(fewer) and (p <= 0.01 or common)):
            rate = rate_limit(len(more), len(difference), alpha / 2)
            rate -= 1 - rate_limit(len(difference) - len(fewer), len(difference), alpha / 2)
            largest = max(largest, rate * float(np.median(more)))
    return largest


def rate_limit(count: int, total: int, alpha: float) -> float:
    """The highest rate that could have given so few events (Clopper-Pearson)."""
    return float(special.betaincinv(count + 1, total - count, 1 - alpha)) if count < total else 1.0


def _z(alpha: float) -> float:
    return -float(special.ndtri(alpha / 2))


def _estimate(ns: float, error: float, margin: float) -> Estimate:
    return Estimate(ns, ns - margin, ns + margin, error)
