# SPDX-License-Identifier: MIT
"""Django's password reset under a hook, while its mail relay slows down and recovers."""

import importlib.util

import pytest

from harness.support import FIXEDTIME, write_policy
from nginx.test_rising import TELLING, django_with_relay, reset, telling

BUDGET = 0.03
HOOK = "python:django.contrib.auth.forms:PasswordResetForm.save"


def told(folder, rise, probes):
    folder.mkdir()
    text = f"[reset]\nhook = {HOOK}\nbudget = {BUDGET}s\nstalls = absorb\nrise = {rise}\n"
    protect = [FIXEDTIME, "run", "--policy", write_policy(folder, text), "--"]
    with django_with_relay(folder, protect) as (relay, address):
        port, counts = int(address.partition(":")[2]), []

        def observer(users):
            return [reset(port, user) for user in users]

        reset(port, "alice")
        for relay.delay in 0.004, 0.1, 0.004:
            counts.append(telling(observer, ["alice", "bobby"], probes, BUDGET))
    print(f"\nrise = {rise}: of {probes} probes each at 4, 100 and 4 ms, these tell: {counts}")
    return counts


@pytest.mark.timing
@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("django"), reason="install python3-django")
def test_the_form_stays_closed(tmp_path):
    assert told(tmp_path / "fixed", "no", 20)[1] > 10
    assert sum(told(tmp_path / "rising", "yes", 50)) <= TELLING
