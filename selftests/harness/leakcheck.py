# SPDX-License-Identifier: MIT
"""The assertions of the leak tests, which print their figures.

`classes` and `ns` are in sampling order; join the samples of several processes
end to end. With FIXEDTIME_TIMINGS=DIR, each data set is also written as
DIR/TEST/LABEL/timing.csv, for tlsfuzzer's analysis or `fixedtime analyze`.
"""

import os
import re
from pathlib import Path

import numpy as np

from fixedtime import report, timings
from fixedtime.judge import Verdict, judge, judge_timings

MOST_BATCHES = 12


def gather(draw, bound_ns):
    """Joins batches from `draw` until their spread is small enough to show the bound.

    A noisy machine needs more samples. Only the width of the confidence interval
    is read here, never its centre or the verdict, so a leak cannot be retried away.
    """
    batches = []
    while True:
        batches.append(draw())
        classes, ns = map(np.concatenate, zip(*batches, strict=True))
        shift = judge(classes, ns).shift
        if len(batches) == MOST_BATCHES or (
            shift and shift.high_ns - shift.low_ns < 1.4 * bound_ns
        ):
            return classes, ns


def examine(label, classes, ns, bound_ns=None, names=None):
    """Judges, prints and exports a data set, and asserts nothing."""
    samples = timings.Timings.of(classes, ns, names)
    judgement = judge_timings(samples, bound_ns)
    print(f"\n-- {label}\n{report.as_text(judgement)}")
    if root := os.environ.get("FIXEDTIME_TIMINGS"):
        test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition("/")[2].removesuffix(" (call)")
        folder = Path(root, *(re.sub(r"\W+", "-", part).strip("-") for part in (test, label)))
        folder.mkdir(parents=True, exist_ok=True)
        timings.write_tlsfuzzer(folder / "timing.csv", samples)
    return judgement


def assert_detected(label, classes, ns, names=None):
    return _expect(Verdict.LEAK, label, examine(label, classes, ns, None, names))


def assert_quiet(label, classes, ns, bound_ns=None, names=None):
    """Fails on "inconclusive" too."""
    return _expect(Verdict.NO_LEAK, label, examine(label, classes, ns, bound_ns, names))


def assert_bounded(label, classes, ns, bound_ns, names=None):
    """Any difference is under the bound, whether or not a test can see it.

    This is what CI asserts of a pad, since it holds on every CPU. Whether a test rejects
    at all is for scripts/evidence to report.
    """
    judgement = examine(label, classes, ns, None, names)
    assert (
        judgement.bound_ns is not None and judgement.bound_ns < bound_ns
    ), f"{label}: expected under {bound_ns} ns\n{report.as_text(judgement)}"
    return judgement


def assert_within(label, draw, bound_ns, names=None):
    """assert_quiet, on as many batches as the bound needs."""
    return assert_quiet(label, *gather(draw, bound_ns), bound_ns, names)


def _expect(verdict, label, judgement):
    assert judgement.verdict == verdict, f"{label}: expected {verdict}\n{report.as_text(judgement)}"
    return judgement
