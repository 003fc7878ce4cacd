# SPDX-License-Identifier: MIT
"""Who shares a rise, and what brings it down again."""

import os
import time

import pytest

from fixedtime.system import processes
from harness.support import run, write_policy
from unit.calling import CALLER, Caller

MS = 1_000_000
# A sleeper's work and wait take no CPU, so a busy machine only ever makes these calls longer.
POLICY = "[a]\nbudget = 20ms\nwait = sleep\n"


def overrun(caller):
    caller.call("a", 2, work_ns=-70 * MS)


def risen(caller):
    (interval,) = processes.read(caller.process.pid).intervals
    return interval.budget_now_ns // interval.budget_ns, interval.raises


def test_a_program_that_inherits_nothing_shares_the_rise_until_the_last_has_gone(tmp_path):
    policy = write_policy(tmp_path, POLICY)
    with Caller(policy) as first:
        first.call("a")
        with Caller(policy, "env", "-i", f"FIXEDTIME_POLICY={policy}") as second:
            overrun(second)
        assert risen(first) == (4, 1)
        assert first.call("a") >= 80 * MS
    assert (first.errors, second.errors.count("risen to 80ms for 90 s")) == ("", 1)
    with Caller(policy) as restarted:
        restarted.call("a")
        assert risen(restarted) == (1, 0)


def test_another_policy_rises_by_itself(tmp_path):
    ours, theirs = (write_policy(tmp_path, POLICY, name) for name in ("ours.ini", "theirs.ini"))
    with Caller(ours) as first, Caller(theirs) as second:
        overrun(first)
        second.call("a")
        assert (risen(first), risen(second)) == ((4, 1), (1, 0))


@pytest.mark.skipif(os.geteuid() != 0, reason="giving a segment to another user needs root")
def test_a_segment_that_another_user_can_write_is_not_joined(tmp_path):
    policy = write_policy(tmp_path, POLICY)
    give_away = """
import ctypes, struct, sys
libc, segment = ctypes.CDLL(None), ctypes.create_string_buffer(112)
maps = open(f"/proc/{sys.argv[1]}/maps").readlines()
number = int(next(line for line in maps if "/SYSV" in line).split()[4])
assert not libc.shmctl(number, 2, segment)  # IPC_STAT
struct.pack_into("I", segment, 4, 65534)
assert not libc.shmctl(number, 1, segment)  # IPC_SET
"""
    with Caller(policy) as first:
        overrun(first)
        run("/usr/bin/python3", "-c", give_away, first.process.pid)
        with Caller(policy) as second:
            second.call("a")
            assert risen(second) == (1, 0)


def test_a_new_budget_starts_from_the_lowest_rung(tmp_path):
    policy = write_policy(tmp_path, POLICY)
    with Caller(policy) as caller:
        overrun(caller)
        policy.write_text(POLICY.replace("20ms", "100ms"))
        caller.let_it_notice()
        assert caller.call("a") >= 100 * MS
        assert risen(caller) == (1, 1)


def test_with_rise_no_the_budget_stays(tmp_path):
    with Caller(write_policy(tmp_path, POLICY + "rise = no\n")) as caller:
        overrun(caller)
        assert risen(caller) == (1, 0)


def test_only_calls_of_a_like_length_pay_for_a_rise(tmp_path):
    environment = {"FIXEDTIME_POLICY": write_policy(tmp_path, POLICY)}
    lines = f"a 2 {-70 * MS} 50000\na 1 0 60000\na 5 0 100\n"
    _, large, small = map(int, run(CALLER, env=environment, input=lines).stdout.split())
    assert small < 80 * MS <= large


@pytest.mark.slow
def test_after_one_slow_spell_the_budget_is_back_within_five_minutes(tmp_path):
    with Caller(write_policy(tmp_path, POLICY)) as caller:
        caller.call("a", 20, work_ns=-500 * MS)
        ended, (times, raises) = time.monotonic(), risen(caller)
        assert times == 32
        while caller.call("a", 3) >= 40 * MS:
            assert time.monotonic() - ended < 300
            time.sleep(2)
        print(f"\nback after {time.monotonic() - ended:.0f} s")
        assert risen(caller) == (1, raises)
