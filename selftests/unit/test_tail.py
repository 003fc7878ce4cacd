# SPDX-License-Identifier: MIT
"""A default budget does not pay for the machine's stalls, unless that would tell inputs apart."""

import numpy as np
import pytest

from fixedtime import policy
from fixedtime.commands import profile
from fixedtime.profile import budgets, plans, recording
from fixedtime.system import pages
from harness.support import write_policy
from unit.calling import CALLER

US = 1000
CALLS = 30_000
STALLS_IN_A_NS = 600e-9


def profiled(works_ns, stalls_in_a_ns=STALLS_IN_A_NS, seed=1):
    """Each stall costs a spin 15 to 25 µs, and the work half as much again."""
    random = np.random.default_rng(seed)
    own = works_ns * random.normal(1, 0.01, CALLS)

    def stalled():
        return random.poisson(own * stalls_in_a_ns) * random.uniform(15 * US, 25 * US, CALLS)

    table = np.zeros(CALLS, pages.SAMPLE)
    table["ns"], table["stalled_ns"] = own + 1.5 * stalled(), stalled()
    return table


def budget_ns(table, rate=None, absorbs=False):
    return budgets.fit(table, rate, budgets.DEFAULT_MARGIN, False, absorbs, 0).budget_ns


def mixed(usual_ns, other_ns, share):
    return np.where(np.random.default_rng(0).random(CALLS) < share, other_ns, usual_ns)


@pytest.mark.parametrize("seed", range(3))
def test_short_work_does_not_pay_for_stalls(seed):
    table = profiled(25 * US, seed=seed)
    assert 26 * US < budget_ns(table) < 1.3 * 25 * US
    assert budget_ns(table, rate=1e-3) > 60 * US


def test_a_tail_that_no_spin_meets_is_the_works_own():
    table = profiled(25 * US)
    table["stalled_ns"] = 0
    assert budget_ns(table) > 60 * US


@pytest.mark.parametrize(("slow_ns", "share"), [(55 * US, 0.03), (200 * US, 0.003)])
def test_a_rare_slow_input_is_not_taken_for_a_stall(slow_ns, share):
    assert budget_ns(profiled(mixed(25 * US, slow_ns, share))) > slow_ns


@pytest.mark.parametrize("order", [np.asarray, np.sort], ids=["mixed", "in blocks"])
def test_stalls_are_paid_for_where_only_the_slower_input_would_be_late(order):
    table = profiled(order(mixed(10 * US, 80 * US, 0.5)))
    assert np.mean(table["ns"] > budget_ns(table)) < 2e-3


def test_stalls_are_paid_for_where_they_would_make_the_budget_rise():
    table = profiled(25 * US, stalls_in_a_ns=10 * STALLS_IN_A_NS)
    assert np.mean(table["ns"] > budget_ns(table)) < 0.06


def test_a_profile_times_a_spin_after_each_call_that_earns_credit(tmp_path):
    """The timer tick alone stalls some of these spins."""
    path = write_policy(tmp_path, "[credited]\n[absorbing]\nstalls = absorb\n")
    script = f"printf 'credited 300 1000000 0\\nabsorbing 30 1000000 0\\n' | {CALLER}"
    table = recording.record(
        ["/bin/sh", "-c", script], {"FIXEDTIME_POLICY": str(path)}, bool
    ).samples
    credited, absorbing = (table["stalled_ns"][table["section"] == place] for place in (1, 2))
    assert credited.any() and np.median(credited) < 500 * US
    assert len(absorbing) == 30 and not absorbing.any()


@pytest.mark.parametrize(
    ("keys", "is_lean"), [("", True), ("rise = no", False), ("max_overtimes = 9", False)]
)
def test_a_policy_that_cannot_afford_late_calls_pays_for_stalls(tmp_path, keys, is_lean):
    section = policy.load(write_policy(tmp_path, f"[a]\n{keys}\n"), need_budgets=False)["a"]
    work = plans.Work(profiled(25 * US), may_be_late=profile.may_be_late(section))
    assert (plans.plan(work, None, budgets.DEFAULT_MARGIN).budget_ns < 40 * US) == is_lean
