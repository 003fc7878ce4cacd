# SPDX-License-Identifier: MIT
"""The stated bound holds for leaks that a single shift does not describe."""

import numpy as np
import pytest

from fixedtime import report
from fixedtime.judge import Verdict, judge


def draw(count, seed=0):
    rng = np.random.default_rng(seed)
    return rng, rng.integers(0, 2, count)


def overtimes(count, first, second):
    """A budget of 1 ms, which so many calls of each class overrun."""
    rng = np.random.default_rng(0)
    classes = rng.permutation(np.arange(2 * count) % 2)
    ns = rng.normal(1e6, 20, 2 * count)
    for which, late in enumerate((first, second)):
        ns[rng.choice(np.flatnonzero(classes == which), late, replace=False)] += 1e6
    return classes, ns


@pytest.mark.parametrize("stalls", [0, 0.03, 0.1])
@pytest.mark.parametrize("step", [1000, 1e6 / 3])
def test_rounding_to_a_coarse_clock_widens_the_bound(step, stalls):
    rng, classes = draw(50_000)
    steps = 499.8 + 0.4 * classes + rng.normal(0, 0.02, len(classes))
    steps += (rng.random(len(classes)) < stalls) * rng.exponential(50, len(classes))
    result = judge(classes, np.round(steps) * step, bound_ns=0.1 * step)
    assert result.verdict == Verdict.INCONCLUSIVE
    assert result.bound_ns > 0.4 * step
    assert "finer clock" in result.reason


def test_a_stepped_clock_under_noise_still_supports_a_fraction_of_a_step():
    """As the TSC of AMD's CPUs does, it moves by 22 and 23 ticks in turn."""
    rng, classes = draw(100_000)
    steps = np.floor(rng.normal(50, 0.8, len(classes)) + rng.random(len(classes)))
    ticks = np.floor(22.5 * steps + rng.random(len(classes))) * (
        1 + (rng.random(len(steps)) < 0.03)
    )
    result = judge(classes, ticks / 2.25, bound_ns=1.5)
    assert (result.verdict, result.coarse_step_ns) == (Verdict.NO_LEAK, 0)


@pytest.mark.parametrize("counts", [(100, 0, 20), (100, 8, 0), (1000, 1, 16), (3000, 60, 125)])
def test_overtimes_that_favour_one_class_are_in_the_bound(counts):
    count, first, second = counts
    result = judge(*overtimes(*counts), bound_ns=100)
    assert result.verdict != Verdict.NO_LEAK
    assert result.bound_ns > abs(second - first) / count * 1e6
    assert "commoner in one class" in report.as_text(result)


@pytest.mark.parametrize("counts", [(100, 3, 1), (1000, 25, 35), (5000, 400, 430)])
def test_overtimes_in_both_classes_are_not(counts):
    assert judge(*overtimes(*counts), bound_ns=100).verdict == Verdict.NO_LEAK


@pytest.mark.parametrize(
    "effect",
    [
        lambda rng, c: 100 * np.roll(c, 1),
        lambda rng, c: 3 * np.roll(c, 3),
        lambda rng, c: 5 * (c != np.roll(c, 1)),
        lambda rng, c: np.roll(c, 1) * rng.normal(0, 10, len(c)),
        lambda rng, c: 500 * np.roll(c, 1) * (rng.random(len(c)) < 0.01),
    ],
    ids=["next", "third", "change of class", "spread", "overtimes"],
)
def test_a_class_that_shows_in_a_later_call_is_a_leak(effect):
    rng, classes = draw(20_000)
    result = judge(classes, rng.normal(500, 10, len(classes)) + effect(rng, classes))
    assert result.verdict == Verdict.LEAK
    assert "later" in result.reason


def test_the_next_call_is_measured_among_many_classes():
    rng = np.random.default_rng(0)
    classes = rng.integers(0, 4, 20_000)
    result = judge(classes, rng.normal(500, 10, len(classes)) + 8 * (np.roll(classes, 1) == 3))
    assert (result.verdict, result.compared[1]) == (Verdict.LEAK, "3")
    assert result.later_shift.low_ns < 8 < result.later_shift.high_ns <= result.bound_ns


@pytest.mark.parametrize(
    ("processes", "each", "shift"),
    [(2, 5000, 0.7), (30, 1000, 1), (200, 100, 3), (200, 100, 1.5), (1000, 20, 5)],
)
def test_shifts_whose_sign_follows_the_process_are_in_the_bound(processes, each, shift):
    for seed in range(3):
        rng, classes = draw(processes * each, seed)
        signs = np.repeat(rng.permutation(np.arange(processes) % 2) * 2 - 1, each)
        ns = rng.normal(500, 10, len(classes)) + shift * signs * (classes - 0.5)
        assert judge(classes, ns).bound_ns > shift


def test_a_run_of_very_many_processes_is_told_its_own_bound():
    rng, classes = draw(128_000)
    signs = np.repeat(rng.choice([-1, 1], 1000), 128)
    result = judge(classes, rng.normal(500, 10, len(classes)) + 0.8 * signs * (classes - 0.5))
    assert result.short_process_bound_ns > max(0.8, result.bound_ns)
    assert "many processes" in report.as_text(result)


def test_a_known_number_of_processes_sets_what_the_bound_allows_for():
    rng, classes = draw(100_000)
    ns = rng.normal(500, 10, len(classes))
    one, three, usual = (judge(classes, ns, processes=count).bound_ns for count in (1, 3, None))
    assert one < three < usual
    ns += np.repeat(rng.choice([-1, 1], 1000), 100) * (classes - 0.5)
    assert judge(classes, ns, processes=1000).bound_ns > 1
