# SPDX-License-Identifier: MIT
"""The library's eager sweep, on this machine's own caches and without the module."""

import os

import pytest

from harness.leakcheck import assert_bounded, assert_detected, assert_quiet, examine
from harness.support import PROGRAMS, fixedtime, write_policy
from leakage.sampling import sample

pytestmark = pytest.mark.timing

SAMPLES = 10_000  # in each of three processes
ONE_MISS_NS = 3  # in the L1D
# The work takes under 3 µs even from memory. The sweep's time depends on the CPU.
PLAIN = "[plain]\nbudget = 5us\n"
EAGER = "[eager]\ncleanse = eager\n"


@pytest.fixture(scope="module")
def observe(tmp_path_factory):
    policy = write_policy(tmp_path_factory.mktemp("sweep"), EAGER)
    command = [PROGRAMS / "leakage-sweep", "eager", "probe", 2000]
    profile = ["profile", "--policy", policy, "--rate", 0.02, "--margin", 25, "--", *command]
    print(fixedtime(*profile, errors="replace").stderr)
    policy.write_text(policy.read_text() + PLAIN)
    env = {**os.environ, "FIXEDTIME_POLICY": str(policy)}
    return lambda interval, observer, samples: sample("sweep", interval, observer, samples, env=env)


def test_the_sweep_hides_which_set_of_the_l1d_the_work_filled(observe):
    """The bound is fixed, since the control's gap shrinks when an SMT sibling is busy."""
    assert_detected("no sweep", *observe("plain", "probe-many", 4 * SAMPLES))
    swept = observe("eager", "probe-many", 4 * SAMPLES)
    assert_bounded("sweep", *swept, 3 * ONE_MISS_NS, processes=3)


@pytest.mark.slow
def test_the_sweep_hides_which_of_two_lines_the_work_read(observe):
    assert_detected("no sweep", *observe("plain", "probe", 10 * SAMPLES))
    assert_quiet("sweep", *observe("eager", "probe", 10 * SAMPLES), ONE_MISS_NS)


@pytest.mark.slow
def test_the_sweep_leaves_the_lines_that_the_work_read_no_nearer_than_the_l3(observe):
    """The L3 still knows which lines were used last, so a small gap may remain."""
    control = assert_detected("no sweep", *observe("plain", "reload", SAMPLES // 5))
    bound_ns = control.shift.ns / 10
    swept = examine("sweep", *observe("eager", "reload", 6 * SAMPLES))
    assert swept.bound_ns < bound_ns


@pytest.mark.slow
def test_the_sweep_does_not_hide_what_the_work_brought_into_the_l3(observe):
    assert_detected("no sweep", *observe("plain", "flush", SAMPLES // 5))
    assert_detected("sweep", *observe("eager", "flush", SAMPLES // 5))
