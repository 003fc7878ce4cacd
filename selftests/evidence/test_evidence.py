# SPDX-License-Identifier: MIT
"""The matrix covers what it says, passes no cell unearned, and its published bounds hold."""

import itertools
import os
from dataclasses import replace

import numpy as np
import pytest

from evidence import cells, long_run, sampling, subjects, table
from evidence.cells import MS, US, Cell
from evidence.sampling import Measured, measure
from fixedtime.judge import Verdict, judge
from harness.leakcheck import assert_bounded, assert_detected
from harness.support import ROOT, run, write_policy

WORKS = Cell("62 or 376 µs", subjects.api("multiply", 62 * US, 376 * US), 500 * US, 4000, 2)


def test_the_matrix_crosses_every_way_wait_and_neighbour():
    found = {(cell.subject.way, cell.wait, cell.neighbour) for cell in cells.matrix()}
    ways, neighbours = ("API", "hook", "Python", "Java"), ("none", "light", "greedy")
    assert found == set(itertools.product(ways, ("spin", "sleep"), neighbours))


def test_the_manual_has_a_row_for_each_cell():
    page = (ROOT / "docs/results.md").read_text()
    for cell in itertools.chain(*(group() for group in cells.GROUPS.values())):
        assert f"| {cell.name.replace(' / ', ' | ')} |" in page


def synthetic(gap_ns, noise_ns=10, count=4000):
    random = np.random.default_rng(gap_ns)
    classes = random.integers(0, 2, count, np.uint8)
    return classes, 5000 + gap_ns * classes.astype(float) + random.normal(0, noise_ns, count)


@pytest.mark.parametrize(
    ("control", "protected", "verdict"),
    [
        (synthetic(20), synthetic(0), Verdict.NO_LEAK),
        (synthetic(20), synthetic(10), Verdict.LEAK),
        (synthetic(0), synthetic(0), Verdict.INCONCLUSIVE),
        (synthetic(20), synthetic(0, noise_ns=500), Verdict.INCONCLUSIVE),
    ],
)
def test_a_cell_passes_only_if_the_controls_gap_is_ruled_out(control, protected, verdict):
    assert table.row(WORKS, Measured(control, protected, 5000)).verdict == verdict


def test_the_long_run_finds_a_shift_whose_sign_follows_the_process():
    classes, ns = synthetic(0, count=400_000)
    parts = list(zip(np.split(classes, 8), np.split(ns, 8), strict=True))
    assert long_run.combine([long_run.contrast(*part) for part in parts])[2] > 1e-3
    moved = [long_run.contrast(c, t + (-1) ** i * 0.5 * c) for i, (c, t) in enumerate(parts)]
    assert long_run.combine(moved)[2] < 1e-6


def test_an_unknown_cell_is_refused():
    assert "see --list" in run(ROOT / "scripts/evidence", "--list", "--only=zz", status=2).stderr


def assert_means_agree(cell, share):
    """To within a share of the gap, and the noise that these samples have."""
    measured = measure(cell)
    gap_ns = assert_detected("unprotected", *measured.unprotected).shift.ns
    difference = judge(*measured.protected).mean_difference
    print(f"the means differ by {difference.ns:.0f} ± {difference.standard_error_ns:.0f} ns")
    assert abs(difference.ns) < share * gap_ns + 5 * difference.standard_error_ns
    return measured


@pytest.mark.timing
def test_a_light_neighbour_does_not_reopen_the_gap():
    assert_means_agree(replace(WORKS, neighbour="light"), 0.02)


@pytest.mark.timing
def test_without_credit_a_light_neighbour_does_reopen_it():
    """The control of the test above: a sleeper absorbs stalls, and this budget cannot grow."""
    cell = replace(WORKS, neighbour="light", wait="sleep", rise="no", processes=1)
    classes, ns = measure(cell).protected
    assert_detected("absorbing", classes, ns)


@pytest.mark.timing
def test_a_greedy_neighbour_costs_a_call_no_more_than_its_share():
    measured = assert_means_agree(replace(WORKS, neighbour="greedy", samples=1000), 0.02)
    assert measured.protected[1].mean() < 2.5 * WORKS.budget_ns


@pytest.mark.timing
@pytest.mark.parametrize(
    "subject",
    [subjects.python(0, 2 * US), subjects.python(0, 2 * US, "with"), subjects.java(0, 2 * US)],
    ids=["decorator", "with", "java"],
)
def test_a_runtime_leaves_under_a_tenth_of_a_gap_of_2_us(subject):
    measured = measure(Cell("0 or 2 µs", subject, 20 * US, 40_000, 2))
    assert_detected("unprotected", *measured.unprotected)
    assert_bounded("protected", *measured.protected, 200, processes=2)


@pytest.mark.timing
@pytest.mark.parametrize(
    "subject", [subjects.python(0, 0), subjects.java(0, 0)], ids=["py", "java"]
)
def test_an_empty_call_meets_a_long_budget(subject, tmp_path):
    """A third overtime fails the program. Times cannot count them, as credit adds to a call's."""
    policy = write_policy(tmp_path, "[subject]\nbudget = 40ms\nmax_overtimes = 3\n")
    command = [*subject.command(True, tmp_path), 50]
    _, ns = sampling.parse(*sampling.run(command, max(os.sched_getaffinity(0)), policy))
    assert len(ns) == 50 and ns.min() >= 40 * MS
