# SPDX-License-Identifier: MIT
"""Assertions for your own tests: that two classes of call take the same time, or do not.

def test_login_hides_which_users_exist():
    assert_distinguishable(unprotected_login, "alice", "bobby")
    assert_indistinguishable(login, "alice", "bobby", bound="1us")
"""

import gc
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from fixedtime import report
from fixedtime.errors import UserError
from fixedtime.judge import Judgement, Verdict, judge_timings
from fixedtime.measure.loop import random_order
from fixedtime.timings import Timings
from fixedtime.units import parse_time

WARM_UP = 100

Raises = type[BaseException] | tuple[type[BaseException], ...]


def time_calls(
    function: Callable[[Any], object],
    first: object,
    second: object,
    samples: int = 5000,
    raises: Raises = (),
) -> Timings:
    """Times `function(input)` for so many inputs of each class, in random order.

    A class is an input, or a function that makes one. All are made beforehand.
    `raises` are the exceptions that count as an answer.
    """
    if samples < 1:
        raise ValueError(f"samples is {samples}; give at least 1")
    order = np.concatenate([random_order(min(WARM_UP, samples)), random_order(samples)])
    makers = [each if callable(each) else (lambda each=each: each) for each in (first, second)]
    inputs = [makers[index]() for index in order.tolist()]
    ns, clock, collecting = [], time.perf_counter_ns, gc.isenabled()
    gc.disable()
    try:
        for item in inputs:
            start = clock()
            try:  # noqa: SIM105 (suppress() would be timed too)
                function(item)
            except raises:
                pass
            ns.append(clock() - start)
    finally:
        if collecting:
            gc.enable()
    return Timings(("first", "second"), order[-2 * samples :], np.array(ns[-2 * samples :], float))


def assert_indistinguishable(
    function: Callable[[Any], object],
    first: object,
    second: object,
    *,
    bound: str,
    samples: int = 5000,
    raises: Raises = (),
    allow_smaller: bool = False,
) -> Judgement:
    """Fails on a leak, and if the samples cannot rule out one of `bound`, such as "1us".

    With `allow_smaller`, a leak passes if the samples bound it under `bound`.
    """
    __tracebackhide__ = True
    try:
        bound_ns = parse_time(str(bound), "bound")
    except UserError as error:
        raise ValueError(error) from None
    judgement = judge_timings(
        time_calls(function, first, second, samples, raises), bound_ns, processes=1
    )
    is_small = judgement.verdict == Verdict.LEAK and (judgement.bound_ns or np.inf) <= bound_ns
    if judgement.verdict != Verdict.NO_LEAK and not (allow_smaller and is_small):
        raise AssertionError(f"not shown to be equal within {bound}\n{report.as_text(judgement)}")
    return judgement


def assert_distinguishable(
    function: Callable[[Any], object],
    first: object,
    second: object,
    *,
    samples: int = 5000,
    raises: Raises = (),
) -> Judgement:
    """The control: fails unless a leak is found, as it must be before protection."""
    __tracebackhide__ = True
    judgement = judge_timings(time_calls(function, first, second, samples, raises), processes=1)
    if judgement.verdict != Verdict.LEAK:
        raise AssertionError(f"no leak was found\n{report.as_text(judgement)}")
    return judgement
