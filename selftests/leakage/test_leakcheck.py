# SPDX-License-Identifier: MIT
"""The leak tests' own check passes equal classes, and fails each kind of leak."""

import numpy as np
import pytest

from harness.leakcheck import assert_bounded, assert_exceeds

BUDGET_NS = 1000
BOUND_NS = 5


def padded():
    """Calls of which one in a hundred is late, and a random share for each."""
    random = np.random.default_rng(1)
    classes = random.integers(2, size=20_000)
    ns = random.normal(BUDGET_NS, 10, len(classes))
    ns += BUDGET_NS * (random.random(len(classes)) < 0.01)
    return classes, ns, random.random(len(classes))


LEAKS = {
    "shift": lambda classes, _: 2 * BOUND_NS * classes,
    "next call": lambda classes, _: 2 * BOUND_NS * np.roll(classes, 1),
    "third call": lambda classes, _: 2 * BOUND_NS * np.roll(classes, 3),
    "late more often": lambda classes, share: BUDGET_NS * classes * (share < 0.02),
}


def test_equal_classes_pass_and_are_no_control():
    classes, ns, _ = padded()
    assert_bounded("equal", classes, ns, BOUND_NS, processes=1)
    with pytest.raises(AssertionError):
        assert_exceeds("equal", classes, ns, BOUND_NS, processes=1)


@pytest.mark.parametrize("kind", LEAKS)
def test_a_leak_above_the_bound_fails(kind):
    classes, ns, share = padded()
    assert_exceeds(kind, classes, ns + LEAKS[kind](classes, share), BOUND_NS, processes=1)


def test_noise_above_the_bound_fails_and_is_no_control():
    classes, ns, _ = padded()
    for check in (assert_bounded, assert_exceeds):
        with pytest.raises(AssertionError):
            check("noise", classes, 100 * ns, BOUND_NS, processes=1)
