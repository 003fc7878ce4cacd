# SPDX-License-Identifier: MIT
"""What the tests of hooks share."""

import re

from fixedtime.launch import TRIED
from harness.support import BUILD, PROGRAMS, run, write_policy

HELPER = BUILD / "lib/libfixedtime-preload.so"
HOOKS = PROGRAMS / "hooks"
CALLER = HOOKS / "caller"
SUBJECT = HOOKS / "libsubject.so"

BUDGET_NS = 20_000_000
ROUNDS = 3  # how often the caller runs its scenario


def hook_policy(folder, *hooks, extra=""):
    """One interval, "test". It sleeps, so that a loaded machine is not loaded further."""
    lines = "".join(f"hook = {hook}\n" for hook in hooks)
    return write_policy(folder, f"[test]\n{lines}budget = {BUDGET_NS}ns\nwait = sleep\n{extra}\n")


def preloaded(policy):
    """As the command starts a program, but with no trial of the hooks."""
    return {"LD_PRELOAD": HELPER, "FIXEDTIME_POLICY": policy} | TRIED


def assert_padded(result, calls=ROUNDS, at_least_ns=BUDGET_NS):
    """Checks the caller's report. Only a lower bound on the time holds on a loaded machine."""
    shortest_ns, counted = map(int, result.stdout.split())
    assert shortest_ns >= at_least_ns
    assert counted == calls


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


def offset_of(path, symbol):
    return "0x" + re.search(rf"^0*(\w+) . {symbol}$", run("nm", path).stdout, re.M)[1]
