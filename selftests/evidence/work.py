# SPDX-License-Identifier: MIT
"""Times a loop under the policy's [subject]: work.py none|decorator|with A-NS B-NS SAMPLES."""

import sys
import timeit

import fixedtime
from bindings import rows

CALIBRATION_TURNS = 20_000


def churn(turns: range) -> None:
    for _ in turns:
        pass


def main(way: str, *numbers: int) -> None:
    *lengths_ns, samples = numbers
    trials = timeit.repeat(lambda: churn(range(CALIBRATION_TURNS)), number=1, repeat=20)
    turns = [max(1, round(ns * 1e-9 * CALIBRATION_TURNS / min(trials))) for ns in lengths_ns]
    work = churn
    if way != "none":
        interval = fixedtime.Interval("subject")

        def in_with(turns: range) -> None:
            with interval:
                churn(turns)

        work = in_with if way == "with" else interval(churn)
    # An object for each call: one that a class shares would stay in the caches by its use.
    rows.sample(samples, lambda each: range(turns[each]), work)


main(sys.argv[1], *map(int, sys.argv[2:]))
