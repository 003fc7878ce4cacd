# SPDX-License-Identifier: MIT
"""A protected Python function shows other threads and tasks no more than it did before."""

import numpy as np
import pytest

from bindings.programs import HERE, PYTHON, WITH_BINDING, rows_of, run_hooked, write_files
from harness.hooking import BUDGET_NS
from harness.leakcheck import assert_detected
from harness.support import fixedtime, write_policy

PROGRAM = [PYTHON, HERE / "bystander.py"]


def observe(mode, work, observer="threads", count=24, *options):
    arguments = mode, work, observer, BUDGET_NS, count, *options
    return rows_of(*PROGRAM, *arguments, env=WITH_BINDING, processes=1)


def ever_ran_in_the_pad(classes, ns):
    """Of the class whose work is over first. A busy machine cannot spoil every call."""
    return ns[classes == 0][1:].min() < BUDGET_NS


@pytest.mark.parametrize(
    ("work", "observer"), [("releases", "asyncio"), ("blocks", "threads"), ("both", "threads")]
)
def test_the_pad_releases_the_gil_once_the_work_of_any_class_has(work, observer):
    assert ever_ran_in_the_pad(*observe("binding", work, observer))


def test_a_hook_does_so_too(tmp_path):
    arguments = ["none", "releases", "threads", BUDGET_NS, 24]
    result = run_hooked(tmp_path, "python:__main__:login", *PROGRAM, *arguments, env=WITH_BINDING)
    assert ever_ran_in_the_pad(*np.loadtxt(result.stdout.splitlines()[1:], delimiter=",").T)


def test_the_pad_keeps_the_gil_as_the_work_does_unless_stalls_are_absorbed():
    _, ns = observe("binding", "holds", count=6)
    assert ns.min() >= BUDGET_NS
    assert ever_ran_in_the_pad(*observe("absorb", "holds"))


def test_profile_records_that_work_releases_the_gil_beside_other_threads(tmp_path):
    """The other thread never wants the GIL, so no call has to wait for it."""
    write_files(
        tmp_path,
        main="""
        import os, threading, time
        def login(): os.urandom(1)
        threading.Thread(target=time.sleep, args=[600], daemon=True).start()
        for _ in range(50): login()
        """,
    )
    policy = write_policy(tmp_path, "[login]\nhook = python:main:login\n")
    fixedtime("profile", "--stress=none", "--policy", policy, "--", PYTHON, tmp_path / "main.py")
    assert "stalls = absorb" in policy.read_text()


def gap_ns(classes, ns):
    return abs(np.median(ns[classes == 0]) - np.median(ns[classes == 1]))


@pytest.mark.timing
@pytest.mark.parametrize(
    ("work", "observer"),
    [("releases", "threads"), ("releases", "asyncio"), ("holds", "threads"), ("both", "threads")],
)
def test_a_bystander_sees_no_more_than_before(work, observer):
    """Of the GIL. The wait for a CPU follows the pace of the calls, with or without a pad."""
    runs = [observe(mode, work, observer, 30, "prompt") for mode in ("none", "binding")]
    before, after = (gap_ns(*run) for run in runs)
    print(f"{work}, {observer}: {before / 1e3:.0f} µs before, {after / 1e3:.0f} µs after")
    assert after < (0 if work == "holds" else before) + 1_000_000


@pytest.mark.timing
def test_a_bystander_is_seen_to_learn_from_a_pad_that_always_holds_the_gil():
    classes, ns = observe("held", "releases", "threads", 120, "prompt")
    assert_detected("the control", classes, ns)
    assert gap_ns(classes, ns) > BUDGET_NS / 2
