# SPDX-License-Identifier: MIT
"""The assertions that fixedtime.testing offers to a developer's own tests."""

import gc
import time

import pytest

from fixedtime import Interval
from fixedtime.testing import assert_distinguishable, assert_indistinguishable, time_calls


def spin(us):
    end = time.perf_counter_ns() + 1000 * us
    while time.perf_counter_ns() < end:
        pass


@pytest.mark.timing
def test_a_leak_fails_and_the_padded_function_passes():
    assert assert_distinguishable(spin, 1, 20, samples=300).shift.ns > 10_000
    with pytest.raises(AssertionError, match="\nLEAK"):
        assert_indistinguishable(spin, 1, 20, bound="1ms", samples=300)
    with pytest.raises(AssertionError, match="\nLEAK"):
        assert_indistinguishable(spin, 1, 20, bound="5us", samples=300, allow_smaller=True)
    padded = Interval("testing", budget_ns=100_000)(spin)
    assert_indistinguishable(padded, 1, 20, bound="5us", samples=1000, allow_smaller=True)
    assert_indistinguishable(spin, 5, 5, bound="5us", samples=1000)


def test_inconclusive_fails_both_assertions():
    with pytest.raises(AssertionError, match="INCONCLUSIVE: the data allow|finer clock"):
        assert_indistinguishable(spin, 1, 1, bound="0.001ns", samples=200)
    with pytest.raises(AssertionError, match="INCONCLUSIVE"):
        assert_distinguishable(spin, 1, 20, samples=5)
    with pytest.raises(ValueError, match="no unit"):
        assert_indistinguishable(spin, 1, 1, bound=5)


def test_inputs_are_made_first_and_only_named_exceptions_are_answers():
    log = []

    def check(item):
        log.append("call")
        raise KeyError(item)

    samples = time_calls(check, lambda: log.append("make"), 1, samples=3, raises=KeyError)
    assert log == ["make"] * 6 + ["call"] * 12
    assert sorted(samples.classes) == [0, 0, 0, 1, 1, 1]
    with pytest.raises(KeyError):
        time_calls(check, 0, 1)
    assert gc.isenabled()
