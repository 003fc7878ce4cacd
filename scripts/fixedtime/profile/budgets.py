# SPDX-License-Identifier: MIT
"""Turns profiled samples into a budget, and this machine's stalls into an interrupt penalty."""

import ctypes
import math
import resource
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from fixedtime import native
from fixedtime.profile import tail
from fixedtime.units import NS_PER_UNIT

CONFIDENCE = 0.95
MIN_BUDGET_NS = 100
# Beyond this rate a long call's tail is the machine's stalls, which no budget outlasts cheaply.
DEFAULT_RATE = 1e-3
# A short call's tail is its own cache misses, so by default a budget grows this far to cover it.
STRICT_RATE, STRICT_NS = 1e-5, 10_000
DEFAULT_MARGIN = 0.1
# The few slowest calls are cold starts, pauses and stalls as often as slow inputs, and a budget
# rises for those that come back. So by default it stays within a multiple of all other calls.
FEW_CALLS, FEW_SHARE = 10, 0.05
COLD_CALLS, COLD_SHARE = 50, 0.1  # the first ones, while a runtime loads and compiles its code
LEAST_CALLS = 20  # a profile of no more has none to spare
MOST_HEADROOM = 1.5
# By the wall clock, waits for a lock or a wake-up lengthen the tail. And however short the work,
# its budget may hold a few of the scheduler's slices.
ABSORBED_RATE, ABSORBED_NS = 0.02, 8_000_000
TURN_NS = 6_000_000  # the longest that the added load is taken to keep a CPU at a time
# A call past the no-miss time is only slower. A loose one would let a single miss through.
WARM_QUANTILE = 0.95
# Neither noise nor the margin may stretch it past this multiple of the fastest calls.
WARM_STRETCH = 2
FASTEST_QUANTILE = 0.01
# The CPU time that a preemption adds to a call, by the switches and the caches that it finds cold.
SWITCH_NS = 20_000
MIN_PREEMPTED_CALLS = 3

PROBE_NS = 1_000_000
PROBES = 1000
MIN_STALLS = 20
PENALTY_QUANTILE = 0.99
# Extensions take interrupts too. Were they to earn as much time as they last, no call would end.
MAX_PENALTY_SHARE = 0.25


@dataclass(frozen=True)
class Budget:
    budget_ns: int
    per_unit_ns: int
    median_ns: float
    used: int
    supported_rate: float  # of overruns among undisturbed calls, as an upper confidence limit
    overrun_share: float  # of all the calls, disturbed ones included


def round_up(ns: float) -> int:
    """To three significant digits."""
    step = int(10 ** max(0, len(str(math.ceil(ns))) - 3))
    return math.ceil(ns / step) * step


def spell(ns: int) -> str:
    """Exactly, as a policy's value."""
    unit = next(u for u in ("s", "ms", "us", "ns") if ns >= NS_PER_UNIT[u])
    return f"{ns / NS_PER_UNIT[unit]:.12g}{unit}"


def _slope(ns: NDArray[np.float64], length: NDArray[np.float64]) -> float:
    """Nanoseconds for each unit, through the medians of the shorter and the longer calls."""
    longer = length > (length.min() + length.max()) / 2
    if not longer.any():
        return float(np.median(ns) / max(length[0], 1))
    rise = np.median(ns[longer]) - np.median(ns[~longer])
    return float(rise / (np.median(length[longer]) - np.median(length[~longer])))


def few(calls: int) -> int:
    """How many of so many calls are too few to say what the work is like."""
    return min(FEW_CALLS, int(FEW_SHARE * calls))


def _cold(calls: int) -> int:
    return min(COLD_CALLS, int(COLD_SHARE * max(0, calls - LEAST_CALLS)))


def blocks(samples: NDArray[np.void]) -> bool:
    """Whether the work blocks as a habit, and not just to read its code or for a collector."""
    excused = max(len(samples) > 1, few(len(samples)), DEFAULT_RATE * len(samples))
    return int(samples["blocked"][_cold(len(samples)) :].sum()) > excused


def met_load(samples: NDArray[np.void]) -> bool:
    """Whether enough calls were kept from their CPU for the wall times to hold such stalls."""
    return int(np.count_nonzero(samples["preemptions"])) >= MIN_PREEMPTED_CALLS


def charged(samples: NDArray[np.void], absorbs: bool, penalty_ns: int) -> NDArray[np.float64]:
    """Each call's time, less what it would have earned. One that blocked earns nothing."""
    ns = samples["ns"].astype(float)
    if not absorbs:
        earned = samples["away_ns"] + samples["interrupts"] * float(penalty_ns)
        ns -= np.where(samples["blocked"], 0, earned)
    return ns


def _covering(ordered: NDArray[np.float64], rate: float) -> float:
    return float(ordered[-1 - int(rate * len(ordered))])


def _lost_to_load(samples: NDArray[np.void]) -> NDArray[np.float64]:
    """The time for which each call waited for a CPU, as far as that can be told."""
    away, blocked = samples["away_ns"].astype(float), samples["blocked"] > 0
    preempted = samples["preemptions"] > 0
    lost = np.where(preempted, away, 0)
    # A call that also blocked was partly away for its work. Calls that only blocked tell for how
    # long, if there are enough of them, and each preemption can explain only so much.
    if (both := preempted & blocked).any():
        like = blocked & ~preempted
        own = np.median(away[like if like.sum() > few(len(away)) else both])
        lost[both] = np.clip(away[both] - own, 0, samples["preemptions"][both] * float(TURN_NS))
    return lost


def _default_limit(fixed: NDArray[np.float64], samples: NDArray[np.void], absorbs: bool) -> float:
    """The longest that a default budget may be, before its margin."""
    if len(fixed) <= LEAST_CALLS:
        return math.inf
    own = (fixed - _lost_to_load(samples) if absorbs else fixed)[_cold(len(fixed)) :]
    rate = ABSORBED_RATE if absorbs else DEFAULT_RATE
    usual = float(np.sort(own)[-1 - max(few(len(own)), int(rate * len(own)))])
    return max(MOST_HEADROOM * usual, ABSORBED_NS * absorbs)


def fit(
    samples: NDArray[np.void],
    rate: float | None,
    margin: float,
    scaled: bool,
    absorbs: bool,
    penalty_ns: int,
    may_be_late: bool = True,
) -> Budget:
    """The least budget that all but `rate` of the calls meet, plus `margin`.

    Each call is timed by the clock that will enforce it: the wall's if the interval absorbs
    stalls, and else the thread's. No rate means the default, which pays for no stall that it
    need not, if a stalled call `may_be_late`.
    """
    ns, length = charged(samples, absorbs, penalty_ns), samples["length"].astype(float)
    kept = np.ones(len(ns), bool)
    if not absorbs:
        # Long calls are the ones that are disturbed. So such a call is left out only if what
        # the disturbance costs explains it; otherwise it counts, less the time that it earned.
        clean = (samples["preemptions"] == 0) & (samples["interrupts"] == 0)
        if clean.any():
            kept = clean | (ns - samples["preemptions"] * float(SWITCH_NS) > ns[clean].max())

    per_unit = 0
    if scaled or length.any():
        per_unit = round_up(max(1, _slope(ns[kept], length[kept]) * (1 + margin)))
    fixed = ns - per_unit / (1 + margin) * length
    used, ordered = int(kept.sum()), np.sort(fixed[kept])
    worst = _covering(ordered, rate or DEFAULT_RATE)
    if not rate:
        worst = min(worst, _default_limit(fixed[kept], samples[kept], absorbs))
        if may_be_late and not absorbs and not per_unit:
            worst = tail.least_to_cover(fixed[kept], samples[kept], worst, margin, DEFAULT_RATE)
        worst = min(_covering(ordered, STRICT_RATE), max(worst, STRICT_NS))
    excluded = int(np.count_nonzero(ordered > worst))
    budget = round_up(max(MIN_BUDGET_NS, worst * (1 + margin)))
    return Budget(
        budget_ns=budget,
        per_unit_ns=per_unit,
        median_ns=float(np.median(ns[kept])),
        used=used,
        supported_rate=float(betaincinv(excluded + 1, used - excluded, CONFIDENCE)),
        overrun_share=float(np.mean(ns > budget + per_unit * length)),
    )


def fit_warm(samples: NDArray[np.void], budget: Budget, margin: float) -> int:
    """Warm mode's no-miss time, from the calls that met warm tables."""
    warm = samples[samples["evicted"] == 0]
    fixed = warm["ns"] - budget.per_unit_ns * warm["length"].astype(float)
    ns = 0.0
    if len(warm):
        limit = WARM_STRETCH * float(np.quantile(warm["ns"], FASTEST_QUANTILE))
        ns = min(float(np.quantile(fixed, WARM_QUANTILE)) * (1 + margin), limit)
    return min(round_up(max(ns, 1)), budget.budget_ns)


def calibrate_penalty(margin: float) -> tuple[int | None, int]:
    """The penalty, or None if this core is hardly ever interrupted; and the stalls seen."""
    buffer = (ctypes.c_uint64 * 1024)()
    stalls: list[int] = []
    quiet_probes = 0
    for _ in range(PROBES):
        switches = resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw
        count = native.core().ft_probe_stalls(PROBE_NS, buffer, len(buffer))
        # Time spent preempted is measured on each call, so it does not belong in the penalty.
        if resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw == switches:
            quiet_probes += 1
            stalls += buffer[:count]
    if len(stalls) < MIN_STALLS:
        return None, len(stalls)
    penalty = float(np.quantile(stalls, PENALTY_QUANTILE)) * (1 + margin)
    limit = MAX_PENALTY_SHARE * quiet_probes * PROBE_NS / len(stalls)
    return round_up(min(penalty, limit)), len(stalls)
