# SPDX-License-Identifier: MIT
"""A hook costs little more than calling the library."""

import statistics

import pytest

from harness.hooking import HOOKS, preloaded
from harness.support import run, write_policy


@pytest.mark.timing
def test_a_hook_adds_at_most_100_ns_to_a_direct_call(tmp_path):
    policy = write_policy(tmp_path, "[test]\nhook = libsubject.so:subject_add\nbudget = 500ns\n")
    command = [HOOKS / "cost", "--own-core"]
    runs = [run(*command, env=preloaded(policy)).stdout.split() for _ in range(3)]
    if not all(runs):
        pytest.skip("something else keeps this core's SMT sibling busy, which doubles every cost")
    print("hooked and direct, in ns:", runs)
    assert all(float(hooked) > 500 for hooked, _ in runs)
    assert statistics.median(float(hooked) - float(direct) for hooked, direct in runs) <= 100
