# SPDX-License-Identifier: MIT
"""What a client and a bystander can time of an asyncio login under a hook."""

import contextlib
import os
import time

import numpy as np
import pytest

from bindings.programs import HERE, PYTHON
from fixedtime.system import machine
from harness.leakcheck import assert_bounded, assert_detected, examine, known_failure
from harness.support import FIXEDTIME, write_policy
from hooks.replying import ask, connect, joined, listener, sample, started

pytestmark = pytest.mark.timing

BUDGET_NS = 12_000_000
USERS = ("alice", "bobby")
CROWDED = "with a client on the same two CPUs, the scheduler queues the loop behind the hash"


@contextlib.contextmanager
def clients(folder, is_protected, hashes_in, prefix=()):
    text = f"[login]\nhook = python:login_server:login\nbudget = {BUDGET_NS}ns\n"
    protect = [FIXEDTIME, "run", "--policy", write_policy(folder, text), "--"] * is_protected
    command = [*prefix, *protect, PYTHON, "-B", HERE / "login_server.py", hashes_in]
    with (
        listener() as source,
        started(None, source, *command),
        connect(source) as first,
        connect(source) as second,
    ):
        yield first, second


def time_logins(folder, is_protected, count):
    with clients(folder, is_protected, "executor") as (client, _):
        return sample(lambda which: ask(client, USERS[which]), count)


@contextlib.contextmanager
def placed(is_remote):
    """Gives the server's prefix. A remote client takes none of the server's CPU."""
    allowed = os.sched_getaffinity(0)
    with machine.on_cpus({min(allowed)} if is_remote else allowed):
        yield ["taskset", "-c", str(max(allowed))] * is_remote


def time_bystander(folder, is_protected, hashes_in, delay_ns, is_remote):
    with (
        placed(is_remote) as prefix,
        clients(folder, is_protected, hashes_in, prefix) as (client, bystander),
    ):

        def take(which):
            client.send(USERS[which].encode())
            time.sleep(delay_ns / 1e9)
            ns = ask(bystander, "ping")
            client.recv(1)
            return ns

        return sample(take, 300)


def gap_ns(classes, ns):
    return abs(np.median(ns[classes == 0]) - np.median(ns[classes == 1]))


@pytest.mark.slow
def test_known_and_unknown_users_differ_by_under_100_us(tmp_path):
    assert_detected("unprotected", *time_logins(tmp_path, False, 300))
    timings = joined(time_logins(tmp_path, True, 700) for _ in range(3))
    assert_bounded("hooked", *timings, 100_000, processes=3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hashes_in", "delay_ns", "is_remote"),
    [
        ("loop", 1_000_000, True),
        ("executor", 1_000_000, True),
        ("executor", BUDGET_NS - 600_000, True),
        ("executor", 1_000_000, False),
    ],
)
def test_a_bystander_sees_no_more_than_before(tmp_path, hashes_in, delay_ns, is_remote):
    """The control is a hash in the loop. The third case arrives just before the final spin."""
    before, after = (
        time_bystander(tmp_path, on, hashes_in, delay_ns, is_remote) for on in (False, True)
    )
    (assert_detected if hashes_in == "loop" else examine)("unprotected", *before)
    examine("hooked", *after)
    print(f"the medians differ by {gap_ns(*before):,.0f} ns before, {gap_ns(*after):,.0f} after")
    # The hash's own time drifts between two runs.
    with known_failure(CROWDED, not is_remote):
        assert gap_ns(*after) < 1.5 * gap_ns(*before) + 100_000
