# SPDX-License-Identifier: MIT
"""A class that shows in the time of a later call, through the state that it leaves behind."""

import numpy as np
from numpy.typing import NDArray

from fixedtime.judge import significance
from fixedtime.timings.pairs import Flags, Places, Times

LAGS = (1, 2, 3, 4)


def differences(ns: Times, first: Places, second: Places, lag: int) -> Times:
    """For each pair, the difference between the calls that came `lag` after its members."""
    return ns.take(second + lag, mode="clip") - ns.take(first + lag, mode="clip")


def shape_test(ns: Times, first: Places, second: Places) -> float:
    """Whether the next call's distribution follows the class, on a part of a long run."""
    a, b = (ns.take(significance.thin(places) + 1, mode="clip") for places in (first, second))
    return significance.shape_test(a, b)


def change_test(flags: Flags, ns: Times) -> float:
    """Whether a call's time tells that its class is not the last call's, as a predictor would.

    The sign of each term is its own pair's coin times an earlier one, so it is fair too.
    """
    starts = 2 + 2 * np.flatnonzero(flags[2:-1:2] != flags[3::2])
    terms = ns[starts + 1] - ns[starts]
    np.negative(terms, out=terms, where=flags[starts] != flags[starts - 1])
    return significance.shift_test(terms, [0.5, 0.99])


def is_fixed_order(classes: NDArray[np.uint8], count: int) -> bool:
    """Whether the classes take turns. A later call is then only another class's own."""
    return bool(np.array_equal(classes[count:], classes[:-count]))
