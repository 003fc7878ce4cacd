# SPDX-License-Identifier: MIT
"""Tells the machine's stalls from the work's own tail, so that a budget need not pay for them.

Each profiled call is followed by a spin of the same length, which meets the same stalls.
"""

import numpy as np
from numpy.typing import NDArray

from fixedtime.system import layouts

Times = NDArray[np.float64]

LEAST_CALLS = 1000
DRAWN_CALLS = 4000
CANDIDATES = 48
# All but this share of the unstalled calls get the whole margin. The rest may use it up.
MARGIN_RATE = 0.01
# A stall leaves the caches cold, so it costs the work up to this many times what it costs a spin.
COLD_FACTOR = 2
DEVIATIONS = 3  # by which the slow calls may outnumber those that stalls explain
# The chi-squared divergence between two inputs' chances of being late. It then takes an observer
# about 100,000 calls to tell them apart, as it does under a budget that outlasts most stalls.
MOST_DIVERGENCE = 3e-4
# A host's speed drifts by up to this factor. Calls that differ by more had different inputs.
MOST_DRIFT = 2
# The parts of a rising budget's two allowances for noise that stalls may use. See rise.h.
BRIEF_USE, OTHER_USE = 0.6, 0.05


def _share_over(ordered: Times, limits: Times) -> Times:
    return np.asarray(1 - np.searchsorted(ordered, limits, "right") / len(ordered))


class Calls:
    """A profile's times, and the questions that a budget must answer about them."""

    def __init__(self, ns: Times, stalled_ns: Times) -> None:
        self.ordered, self.mean_ns = np.sort(ns), float(ns.mean())
        places = np.random.default_rng(0).integers(1, len(ns), size=DRAWN_CALLS)
        self.drawn, self.neighbours = ns[places], ns[places - 1]
        self.stalls = np.sort(stalled_ns)
        # The longer a call is, the more stalls it meets.
        self.long_calls_stalls = np.sort(stalled_ns[ns >= np.median(ns)])

    def fit_unstalled(self, own_ns: float, rate: float) -> bool:
        """Whether stalls explain all but `rate` of the calls that pass `own_ns`, by any amount."""
        count = len(self.ordered)
        limits = np.linspace(own_ns, max(own_ns, self.ordered[-1 - int(rate * count)]), CANDIDATES)
        needed = limits[:, None] - self.drawn[self.drawn <= own_ns]
        expected = _share_over(self.stalls, needed / COLD_FACTOR).mean(axis=1)
        allowed = expected + DEVIATIONS * np.sqrt(expected / count) + rate
        return bool((_share_over(self.ordered, limits) <= allowed).all())

    def are_late_alike(self, own_ns: float, room_ns: float) -> bool:
        """A stall that makes any call late tells nothing. One that spares shorter calls does."""
        drifts = own_ns <= MOST_DRIFT * np.quantile(self.drawn, MARGIN_RATE)
        pairs = np.array([self.drawn, self.neighbours if drifts else np.roll(self.drawn, 1)])
        pairs = pairs[:, pairs.max(axis=0) <= own_ns]
        if not pairs.size:
            return False
        late = _share_over(self.long_calls_stalls, (room_ns - pairs) / COLD_FACTOR)
        return bool(np.abs(late[0] - late[1]).mean() ** 2 <= MOST_DIVERGENCE * late.mean())

    def are_pardoned(self, room_ns: float, budget_ns: float) -> bool:
        """Whether the misses are few enough for the budget not to rise."""
        worked = self.mean_ns / budget_ns
        brief_ns = budget_ns if budget_ns <= layouts.FT_BRIEF_BUDGET_NS else 0
        misses, others = _share_over(self.ordered, np.array([room_ns, room_ns + brief_ns]))
        return bool(
            misses - others <= BRIEF_USE * worked / layouts.FT_BRIEF_NOISE_BUDGETS
            and others <= OTHER_USE * worked / layouts.FT_NOISE_BUDGETS
        )


def least_to_cover(
    ns: Times, samples: NDArray[np.void], most_ns: float, margin: float, rate: float
) -> float:
    """The time that a budget must cover before its margin: `most_ns`, or less if stalls set that.

    With its margin, all but `rate` of the calls would meet it if they were never stalled.
    """
    if len(ns) < LEAST_CALLS or most_ns * (1 + margin) >= layouts.FT_LONG_BUDGET_NS:
        return most_ns
    calls = Calls(ns, samples["stalled_ns"].astype(float))
    usual_ns = max(1.0, float(np.median(ns)))
    readings_ns = 2 * float(np.median(samples["reading_ns"]))
    for own_ns in np.geomspace(usual_ns, max(most_ns, usual_ns), CANDIDATES):
        room_ns = own_ns * (1 + margin)
        budget_ns = room_ns + readings_ns * (room_ns > layouts.FT_SHORT_BUDGET_NS)
        if (
            calls.are_pardoned(room_ns, budget_ns)
            and calls.are_late_alike(own_ns, room_ns)
            and calls.fit_unstalled(own_ns, MARGIN_RATE)
            and calls.fit_unstalled(room_ns, rate)
        ):
            return min(most_ns, float(budget_ns) / (1 + margin))
    return most_ns
