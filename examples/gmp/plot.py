# SPDX-License-Identifier: MIT
"""Draws the demo's two sets of timings in one picture: plot.py BEFORE AFTER PNG."""

import sys

from fixedtime import plot, timings
from fixedtime.judge import judge_timings

before, after = timings.read(sys.argv[1]), timings.read(sys.argv[2])
runs = [(each, judge_timings(each, processes=1)) for each in (before, after)]
plot.plot_before_after(sys.argv[3], *runs)
