# SPDX-License-Identifier: MIT
"""The library's eager sweep, on this machine's own caches and without the module."""

import os
import resource
import subprocess
from functools import partial

import numpy as np
import pytest

from fixedtime.selftest import core, sampling
from fixedtime.system import pages
from harness.leakcheck import (
    assert_bounded,
    assert_detected,
    assert_exceeds,
    assert_quiet,
    examine,
    joined,
)
from harness.support import PROGRAMS, fixedtime, write_policy
from leakage.sampling import sample
from leakage.sizing import PROCESSES, sample_enough

pytestmark = pytest.mark.timing

SAMPLES = 10_000  # in each of three processes
ONE_MISS_NS = 3  # in the L1D
ITLB_GAP_NS = 500  # under 8 ns for each watched page, which is less than a page walk
ITLB_TURNS = 10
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


def probe_l1d(eager, count):
    """The channel of `fixedtime selftest`, in which the work displaces over a hundred lines."""
    cpu = max(os.sched_getaffinity(0))
    subject = sampling.Subject("l1d", core.cache_bytes(cpu, core.CACHES["l1d"]), cpu)
    if not subject.cache_bytes:
        pytest.skip("the kernel reports no L1 data cache")
    arm = core.with_budget(subject, sampling.Arm(sampling.Protection(core.level(), eager)))
    parts = [sampling.sample(subject, arm, count) for _ in range(PROCESSES)]
    return np.hstack([p.classes for p in parts]), np.hstack([p.seen_ns for p in parts])


def test_the_sweep_hides_which_sets_of_the_l1d_the_work_filled():
    """The bound follows the gap, which depends on the CPU and on a busy SMT sibling."""
    unswept = probe_l1d(False, SAMPLES)
    bound_ns = abs(assert_detected("no sweep", *unswept).shift.ns) / 2
    assert_exceeds("no sweep", *unswept, bound_ns, processes=PROCESSES)
    swept = sample_enough(partial(probe_l1d, True), bound_ns, pilot=300)
    assert_bounded("sweep", *swept, bound_ns, processes=PROCESSES)


def sample_without_the_itlb_step(count):
    """That step needs a file, so it is left out where none may be made."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        return sample("itlb", count)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_the_sweep_hides_how_many_pages_of_code_the_work_ran():
    """A busy host triples every miss for a while, so the control takes turns with the sweep."""
    turns = [(sample_without_the_itlb_step(100), sample("itlb", 100)) for _ in range(ITLB_TURNS)]
    without, swept = map(joined, zip(*turns, strict=True))
    processes = ITLB_TURNS * PROCESSES
    gap_ns = abs(examine("without the step", *without).shift.ns)
    if gap_ns < ITLB_GAP_NS:
        pytest.skip("on this CPU the rest of the cleanse displaces the instruction TLB")
    assert_exceeds("without the step", *without, gap_ns / 2, processes=processes)
    assert_bounded("sweep", *swept, gap_ns / 2, processes=processes)


@pytest.mark.parametrize(
    ("confinement", "warnings"),
    [([PROGRAMS / "hooks/confined", "deny-write-execute"], 0), (["prlimit", "--fsize=0"], 1)],
)
def test_a_sweep_that_cannot_map_its_code_says_so_once(confinement, warnings):
    if pages.LEVELS[core.level()] != "padding":
        pytest.skip("the module flushes the TLB")
    command = [*confinement, PROGRAMS / "leakage-itlb", "1"]
    errors = subprocess.run(command, capture_output=True, check=True).stderr
    assert errors.count(b"leaves the instruction TLB as it is") == warnings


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
