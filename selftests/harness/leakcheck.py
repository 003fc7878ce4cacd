# SPDX-License-Identifier: MIT
"""The assertions of the leak tests, which print their figures.

`classes` and `ns` are in sampling order; join the samples of several processes
end to end. With FIXEDTIME_TIMINGS=DIR, each data set is also written as
DIR/TEST/LABEL/timing.csv, for tlsfuzzer's analysis or `fixedtime analyze`.
"""

import contextlib
import os
import re
from pathlib import Path

import numpy as np
import pytest

from fixedtime import report, timings
from fixedtime.judge import Verdict, judge_timings


def joined(parts):
    """The classes and times of several processes, end to end."""
    return tuple(np.concatenate(column) for column in zip(*parts, strict=True))


def examine(label, classes, ns, bound_ns=None, names=None, processes=None):
    """Judges, prints and exports a data set, and asserts nothing."""
    samples = timings.Timings.of(classes, ns, names)
    judgement = judge_timings(samples, bound_ns, processes=processes)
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


def assert_bounded(label, classes, ns, bound_ns, names=None, processes=None):
    """The judge's bound is under `bound_ns`: in this call, in the next, and by late calls.

    This is what CI asserts of a pad, since it holds on every CPU. Whether a test rejects
    at all is for scripts/evidence to report. Unless it is told how many `processes` of equal
    length were joined, the judge widens the bound to allow for 32.
    """
    judgement = examine(label, classes, ns, None, names, processes)
    complaint = f"{label}: expected under {bound_ns} ns\n{report.as_text(judgement)}"
    assert _is_under(judgement, bound_ns), complaint
    print(f"{label} uses {judgement.bound_ns / bound_ns:.0%} of its bound")
    return judgement


def assert_exceeds(label, classes, ns, bound_ns, names=None, processes=None):
    """The control of assert_bounded: it rejects these samples, and for a leak, not for noise."""
    judgement = _expect(Verdict.LEAK, label, examine(label, classes, ns, None, names, processes))
    assert not _is_under(judgement, bound_ns), f"{label}: expected over {bound_ns} ns"


@contextlib.contextmanager
def known_failure(reason, applies=True):
    """Excuses the block's assertions alone. A mark would excuse the test's control too."""
    try:
        yield
    except AssertionError:
        if applies:
            pytest.xfail(reason)
        raise


def _is_under(judgement, bound_ns):
    return judgement.bound_ns is not None and judgement.bound_ns < bound_ns


def _expect(verdict, label, judgement):
    assert judgement.verdict == verdict, f"{label}: expected {verdict}\n{report.as_text(judgement)}"
    return judgement
