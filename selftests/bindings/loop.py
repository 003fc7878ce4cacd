# SPDX-License-Identifier: MIT
"""Times a loop of 1 or 200 turns under the decorator, a with statement, or nothing."""

import sys

import rows

import fixedtime

interval = fixedtime.Interval("loop", budget_ns=30_000)


def churn(turns):
    for _ in range(turns):
        pass


def in_with(turns):
    with interval:
        churn(turns)


work = {"none": churn, "decorator": interval(churn), "with": in_with}[sys.argv[1]]
rows.sample(int(sys.argv[2]), lambda each: 1 + 199 * each, work)
