# SPDX-License-Identifier: MIT
"""Fixes a leak test's sample count from a pilot run, so that a noisier host gets more samples."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fixedtime.judge import judge

PROCESSES = 3
# The interval's half-width is aimed this many times under the test's bound.
MARGIN = 5
# In pilots. The first allows for a pilot that met a calm moment.
FEWEST, MOST = 3, 40

Samples = tuple[NDArray[np.uint8], NDArray[np.float64]]


def sample_enough(sample: Callable[[int], Samples], bound_ns: float, pilot: int) -> Samples:
    """`sample(n)` joins n samples from each of PROCESSES processes.

    Only the width of the pilot's interval is read, and none of its samples is returned.
    """
    shift = judge(*sample(pilot), processes=PROCESSES).shift
    width_ns = shift.high_ns - shift.ns if shift else math.inf
    pilots = min(max((MARGIN * width_ns / bound_ns) ** 2, FEWEST), MOST)
    return sample(math.ceil(pilots * pilot))
