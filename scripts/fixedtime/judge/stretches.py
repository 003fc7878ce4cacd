# SPDX-License-Identifier: MIT
"""Shifts that differ from one stretch of the run to the next, and so cancel over the whole.

A leak's sign can follow the address layout, and the judge is not told where
one process's samples end and the next one's begin.
"""

import math

import numpy as np
from scipy import special

from fixedtime.judge.significance import chi_squared, size_quantiles
from fixedtime.timings.pairs import Times

SHORTEST = 8  # pairs
SHORT = 16  # pairs: at most half of what a process of 128 samples gives
# Unless told their number, a bound allows for this many processes, and for more on a hint.
PROCESSES = 32
# A stretch half as long as a process may straddle two. That hides a third of the squared shift.
STRADDLING = 1.5


def p_values(difference: Times) -> dict[int, float]:
    """By length of stretch, the p-value of the claim that no stretch has a shift."""
    (clip,) = size_quantiles(difference, [0.7])
    terms = np.clip(difference, -clip, clip)
    sums, squares = _sums(terms, SHORTEST), _sums(terms * terms, SHORTEST)
    result, length = {}, SHORTEST
    while len(sums) > 1:
        moved = squares > 0
        statistic = float((sums[moved] ** 2 / squares[moved]).sum())
        result[length] = chi_squared(statistic, int(moved.sum()))
        sums, squares, length = _sums(sums, 2), _sums(squares, 2), 2 * length
    return result


def length_for(pairs: Times, processes: int) -> int:
    """The pairs in half a process."""
    return math.ceil(len(pairs) / (2 * processes))


def scatter(residual: Times, length: int, alpha: float, only_below: float = 1) -> float:
    """An upper limit on the root mean square of the stretches' true means.

    It is zero if the p-value of their differing at all is above `only_below`.
    """
    sums, variance = _sums(residual, length), float(np.square(residual).mean())
    if len(sums) < 2 or not variance:
        return 0.0
    sizes = np.minimum(length, len(residual) - length * np.arange(len(sums)))
    statistic = float((sums**2 / sizes).sum()) / variance
    if special.chdtrc(len(sums), statistic) > only_below:
        return 0.0
    # Stretches that agree better than chance should are luck, and earn no narrower limit.
    excess = float(special.chndtrinc(max(statistic, len(sums)), len(sums), alpha))
    return math.sqrt(STRADDLING * excess * variance / len(residual))


def _sums(values: Times, length: int) -> Times:
    sums: Times = np.add.reduceat(values, np.arange(0, len(values), length))
    return sums
