# SPDX-License-Identifier: MIT
"""The pad hides the length of a loop, in a harness that sees far smaller leaks."""

import pytest

from harness.leakcheck import (
    assert_bounded,
    assert_detected,
    assert_exceeds,
    assert_quiet,
    examine,
    joined,
)
from harness.support import write_policy
from leakage.sampling import sample

pytestmark = pytest.mark.timing

BUDGET_NS = 500
SAMPLES = 1_500_000  # in each of three processes
# What a plain spin leaves depends on where in its loop the work ends, so the lengths vary.
LENGTHS = (6, 11, 18, 27, 33, 40)
BOUND_NS = 2
# A tighter bound would take minutes to show on a noisy host.
FINEST_NS = 1
PLANTED_CYCLES = 2
NAIVE_TICKS = 1300
PAPER_TICKS = 5000


def loop(pad, budget, first, second, samples, planted=0):
    return sample("loop", pad, budget, first, second, samples, planted)


def counts(way, samples, env=None):
    """One turn against each of the lengths, in a process for each."""
    parts = [sample("works", way, "count", 1, n, samples, processes=1, env=env) for n in LENGTHS]
    return joined(parts)


def test_the_pad_hides_the_length_of_a_loop_better_than_a_plain_spin(tmp_path):
    env = {"FIXEDTIME_POLICY": write_policy(tmp_path, f"[subject]\nbudget = {BUDGET_NS}ns\n")}
    assert_detected("no padding", *counts("directly", 50_000))
    spun = counts("spun", 300_000)
    spin_ns = examine("a plain spin", *spun, processes=len(LENGTHS)).bound_ns
    bound_ns = min(max(spin_ns / 2, FINEST_NS), BOUND_NS)
    assert_bounded("fixedtime", *counts("padded", SAMPLES // 2, env), bound_ns, None, len(LENGTHS))
    if spin_ns <= bound_ns:
        pytest.skip(f"the pad is under {bound_ns} ns, but on this CPU so is a plain spin")
    assert_exceeds("a plain spin", *spun, bound_ns, processes=len(LENGTHS))


@pytest.mark.slow
@pytest.mark.parametrize("iterations", [11, 40])
def test_no_test_tells_two_loops_apart_as_they_do_under_a_plain_spin(iterations):
    assert_detected("naive padding", *loop("naive", NAIVE_TICKS, 1, iterations, 1_000_000))
    assert_quiet("fixedtime", *loop("fixedtime", BUDGET_NS, 1, iterations, 5_000_000), 1)


def test_a_planted_leak_shows_through_the_pad_and_equal_work_does_not():
    assert_detected("planted", *loop("fixedtime", BUDGET_NS, 1, 1, 500_000, PLANTED_CYCLES))
    equal = loop("fixedtime", BUDGET_NS, 1, 1, 500_000)
    assert_bounded("A against A", *equal, BOUND_NS, processes=3)


@pytest.mark.slow
@pytest.mark.parametrize("iterations", [11, 40])
def test_the_papers_figure_3_pads_to_its_budget(iterations):
    """Whether it leaks depends on the CPU, so the verdict is printed and not asserted."""
    unpadded = assert_detected("no padding", *loop("none", 0, 1, iterations, 100_000))
    padded = examine("Figure 3", *loop("figure3", PAPER_TICKS, 1, iterations, SAMPLES))
    assert padded.classes[0].median_ns > 10 * unpadded.classes[0].median_ns


def test_declaring_a_table_all_but_hides_which_line_was_read():
    """Loading a line again does not even out all the cache's state, so a trace remains."""
    undeclared = assert_detected("undeclared", *sample("table", "plain", 50_000))
    declared = examine("declared", *sample("table", "declared", 400_000))
    assert declared.bound_ns < undeclared.shift.ns / 50
