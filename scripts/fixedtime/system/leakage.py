# SPDX-License-Identifier: MIT
"""An upper bound on what an interval's late calls can have shown."""

import math

LONGEST_LADDER = 63


def late_call_bits(calls: int, overtimes: int, highest_rung: int) -> float:
    """The bits that it takes to say how many calls were late, which ones, and on what rung.

    The ladder shows an observer nothing else of the work, so it shows no more than this.
    Stalled calls count too, since the work decides whether a stall is absorbed.
    """
    if not overtimes:
        return 0.0
    calls = max(calls, overtimes)  # the counters are read one after another
    # C(n, k) is at most both (e n / k)^k and 2^n.
    which = min(overtimes * math.log2(math.e * calls / overtimes), calls)
    rungs = overtimes * math.log2(highest_rung or LONGEST_LADDER)
    return math.ceil(10 * (math.log2(calls + 1) + which + rungs)) / 10
