# SPDX-License-Identifier: MIT
"""What `find` suggests for functions that reply, read or await, given made-up traces."""

import numpy as np
import pytest

from fixedtime.find import rank, report
from fixedtime.find.function import Function

ORDER = np.arange(200) % 2


def chain(*rows):
    """Each (name, difference, traits) calls the next."""
    noise = np.random.default_rng(1).normal(1e6, 1e3, len(ORDER))
    usual = {"replies": False, "calls": np.ones(len(ORDER)), "raises": np.zeros(len(ORDER))}
    return [
        Function(i, "app", name, i - 1 if i else None, i, ns=noise + ns * ORDER, **usual | traits)
        for i, (name, ns, traits) in enumerate(rows)
    ]


def printed(functions, is_server=True):
    return report.as_text(rank.rank(functions, ORDER, ("a", "b"), is_server), ("a", "b"), 9)


def test_the_innermost_function_that_replies_is_held_until_its_reply():
    functions = chain(("serve", 1e6, {"replies": True}), ("bind", 1e6, {"replies": True}))
    assert printed(functions).endswith("hook = app:bind\nuntil = reply")
    assert "hook =" not in printed(functions, is_server=False)


@pytest.mark.parametrize(("share", "ending"), [(0.6, "app:check"), (0.2, "until = reply")])
def test_a_function_that_returns_first_is_preferred_unless_it_holds_little(share, ending):
    functions = chain(("bind", 1e6, {"replies": True}), ("check", share * 1e6, {}))
    assert printed(functions).endswith(ending)


@pytest.mark.parametrize("trait", ["waits", "is_coroutine"])
def test_a_reply_that_cannot_be_held_is_not_suggested(trait):
    assert "hook =" not in printed(chain(("serve", 1e6, {"replies": True, trait: True})))


def test_a_suggestion_that_reads_from_the_client_is_warned_of():
    assert "send slowly" in printed(chain(("serve", 1e6, {"replies": True, "reads": True})))


def test_the_innermost_coroutine_that_waits_for_one_class_is_suggested():
    resumed = {"is_coroutine": True, "calls": 1.0 + ORDER}
    skipped = {"calls": 1.0 * ORDER}
    functions = chain(("route", 1e5, resumed), ("login", 1e5, resumed), ("hash", 1e7, skipped))
    assert printed(functions).endswith("hook = app:login")


def test_a_function_that_the_classes_reach_by_different_ways_gives_way_to_their_fork():
    functions = chain(("login", 1e6, {}), ("known", 2e6, {"calls": 1.0 * ORDER}), ("hash", 1e6, {}))
    assert printed(functions).endswith("hook = app:login")
