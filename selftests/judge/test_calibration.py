# SPDX-License-Identifier: MIT
"""The judge's false-alarm rate, power and bound, on seeded synthetic data."""

import numpy as np
import pytest

from fixedtime.judge import Verdict, judge

BUDGET = 500.0


def normal(rng, n):
    return rng.normal(BUDGET, 10, n)


def stalls(rng, n):
    """In 2% of calls, and with so heavy a tail that they have no mean."""
    return (rng.random(n) < 0.02) * rng.pareto(0.8, n) * 10_000


def coarse(rng, ns):
    """A clock that moves in steps of 10 ns, started at a random phase."""
    return np.floor(ns / 10 + rng.random(len(ns))) * 10


def drift(rng, n):
    return np.cumsum(rng.normal(0, 1, n)) + np.linspace(0, 300, n) + 200 * (np.arange(n) > n // 3)


def ladder(rng, n, rate):
    return 2.0 ** ((rng.random(n) < rate) * rng.geometric(0.3, n))


def each(rng, n, mean, deviation):
    """A value of its own for each process of 100 samples."""
    return np.repeat(rng.normal(mean, deviation, n // 100), 100)


def sub_tick(rng, c, ns):
    return coarse(rng, rng.normal(BUDGET + ns * c, 3) + stalls(rng, len(c)))


# name: (share of the second class, times)
HARMLESS = {
    "normal": (0.5, lambda rng, n: normal(rng, n)),
    "coarse clock, stalls": (0.5, lambda rng, n: sub_tick(rng, np.zeros(n), 0)),
    "drift": (0.5, lambda rng, n: normal(rng, n) + drift(rng, n)),
    "ladder": (0.5, lambda rng, n: coarse(rng, normal(rng, n)) * ladder(rng, n, 0.01)),
    "ties": (0.5, lambda rng, n: BUDGET + 10 * (rng.random(n) < 0.01)),
    "processes": (
        0.5,
        lambda rng, n: BUDGET + each(rng, n, 0, 50) + normal(rng, n) * each(rng, n, 1, 0.3),
    ),
    "echoes": (0.5, lambda rng, n: np.convolve(normal(rng, n + 3), [0.4, 0.3, 0.2, 0.1], "valid")),
    "unequal classes": (0.1, lambda rng, n: BUDGET * rng.lognormal(0, 2, n)),
}

# name: (samples of both classes together, times given the classes)
LEAKY = {
    "shift": (20_000, lambda rng, c: normal(rng, len(c)) + 1.4 * c),
    "sub-tick shift": (100_000, lambda rng, c: sub_tick(rng, c, 0.4)),
    "shift under drift": (20_000, lambda rng, c: normal(rng, len(c)) + drift(rng, len(c)) + 2 * c),
    "spread": (20_000, lambda rng, c: rng.normal(BUDGET, 10 + 1.2 * c)),
    "two modes": (
        4_000,
        lambda rng, c: rng.normal(
            BUDGET + c * rng.choice([-9, 9], len(c)), np.where(c, 19**0.5, 10)
        ),
    ),
    "late exits": (
        200_000,
        lambda rng, c: normal(rng, len(c)) * ladder(rng, len(c), 0.0005 + 0.0015 * c),
    ),
    "late exits among stalls": (
        200_000,
        lambda rng, c: normal(rng, len(c)) * (1 + (rng.random(len(c)) < 0.002 * c))
        + stalls(rng, len(c)),
    ),
    "opposite shifts": (
        20_000,
        lambda rng, c: normal(rng, len(c)) + 2 * c * np.sign(np.arange(len(c)) - len(c) / 2),
    ),
    "signs by process": (
        20_000,
        lambda rng, c: normal(rng, len(c)) + 3 * (c - 0.5) * np.sign(each(rng, len(c), 0, 1)),
    ),
    "next call": (20_000, lambda rng, c: normal(rng, len(c)) + 1.5 * np.roll(c, 1)),
}


def trials(quick, full):
    return pytest.mark.parametrize("runs", [quick, pytest.param(full, marks=pytest.mark.slow)])


@trials(50, 2000)
@pytest.mark.parametrize("name", HARMLESS)
def test_false_alarms_stay_under_alpha(name, runs):
    share, times = HARMLESS[name]
    rng = np.random.default_rng(1)
    p = np.array([judge(rng.random(4000) < share, times(rng, 4000)).p_value for _ in range(runs)])
    rates = {alpha: float(np.mean(p <= alpha)) for alpha in (0.05, 0.01, 1e-6)}
    print(f"\n{name}: false alarms by alpha in {runs} runs: {rates}")
    assert all(rate <= alpha for alpha, rate in rates.items())


@trials(5, 200)
@pytest.mark.parametrize("name", LEAKY)
def test_planted_leaks_are_found(name, runs):
    samples, times = LEAKY[name]
    rng = np.random.default_rng(2)
    found = 0
    for _ in range(runs):
        classes = rng.integers(0, 2, samples)
        found += judge(classes, times(rng, classes)).verdict == Verdict.LEAK
    print(f"\n{name}: found in {found} of {runs} runs")
    assert found >= 0.9 * runs


@trials(100, 2000)
def test_the_interval_covers_a_sub_tick_shift(runs):
    rng = np.random.default_rng(3)
    covered = 0
    for _ in range(runs):
        classes = rng.integers(0, 2, 4000)
        shift = judge(classes, sub_tick(rng, classes, 2), alpha=0.01).shift
        covered += shift.low_ns <= 2 <= shift.high_ns
    print(f"\nthe 99% interval covered the shift in {covered} of {runs} runs")
    assert covered >= 0.99 * runs


@trials(20, 2000)
def test_overtimes_in_both_classes_seldom_cost_a_pass(runs):
    rng = np.random.default_rng(4)
    passed = 0
    for _ in range(runs):
        ns = coarse(rng, rng.normal(1e6, 100, 10_000)) * ladder(rng, 10_000, 0.03)
        passed += judge(rng.integers(0, 2, 10_000), ns, 100).verdict == Verdict.NO_LEAK
    print(f"\n3% of overtimes in both classes: no leak in {passed} of {runs} runs")
    assert passed >= 0.995 * runs
