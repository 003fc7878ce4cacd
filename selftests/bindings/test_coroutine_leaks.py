# SPDX-License-Identifier: MIT
"""What a client and a bystander can time of an asyncio login under a hook."""

import contextlib
import os
import time

import numpy as np
import pytest

from bindings.programs import HERE, PYTHON
from fixedtime.system import machine
from harness.leakcheck import assert_bounded, assert_detected, examine, joined
from harness.support import FIXEDTIME, write_policy
from hooks.replying import ask, connect, listener, sample, started

pytestmark = pytest.mark.timing

BUDGET_NS = 12_000_000
USERS = ("alice", "bobby")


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
def placed(placement):
    """Gives the server's prefix. Unless it is "crowded", the client takes none of the server's CPU.

    A "queued" loop never preempts the hash, which some schedulers would otherwise let it do.
    """
    allowed, is_apart = os.sched_getaffinity(0), placement != "crowded"
    prefix = ["chrt", "--batch", "0"] * (placement == "queued")
    with machine.on_cpus({min(allowed)} if is_apart else allowed):
        yield prefix + ["taskset", "-c", str(max(allowed))] * is_apart


def time_bystander(folder, is_protected, hashes_in, delay_ns, placement):
    with (
        placed(placement) as prefix,
        clients(folder, is_protected, hashes_in, prefix) as (client, bystander),
    ):

        def take(which):
            end_ns = time.monotonic_ns() + BUDGET_NS
            client.send(USERS[which].encode())
            time.sleep(delay_ns / 1e9)
            ns = ask(bystander, "ping")
            client.recv(1)
            # Whether the loop queues behind the hash follows the pace, which a client can choose.
            time.sleep(max(0, end_ns - time.monotonic_ns()) / 1e9)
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
    ("hashes_in", "delay_ns", "placement"),
    [
        ("loop", 1_000_000, "apart"),
        ("executor", 1_000_000, "apart"),
        ("executor", BUDGET_NS - 600_000, "apart"),
        ("executor", 1_000_000, "crowded"),
        ("executor", 1_000_000, "queued"),
    ],
)
def test_a_bystander_sees_no_more_than_before(tmp_path, hashes_in, delay_ns, placement):
    """Both runs have the same pace. The control is a hash in the loop.

    The third case arrives just before the final spin.
    """
    before, after = (
        time_bystander(tmp_path, on, hashes_in, delay_ns, placement) for on in (False, True)
    )
    (assert_detected if hashes_in == "loop" else examine)("unprotected", *before)
    examine("hooked", *after)
    print(f"the medians differ by {gap_ns(*before):,.0f} ns before, {gap_ns(*after):,.0f} after")
    # The hash's own time drifts between two runs.
    assert gap_ns(*after) < 1.5 * gap_ns(*before) + 100_000
