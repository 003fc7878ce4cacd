# SPDX-License-Identifier: MIT
"""Hooks against the published leaks of Debian's python-ecdsa and Bouncy Castle."""

import pytest

from bindings.programs import CLASS_PATH, HERE, JAVA, PYTHON, assert_closed, assert_cut, rows_of
from harness.support import FIXEDTIME, fixedtime, write_policy

pytestmark = [pytest.mark.timing, pytest.mark.slow]


def before_and_after(folder, hook, command, calls):
    policy = write_policy(folder, f"[case]\nhook = {hook}\n")
    unprotected = rows_of(*command, calls)
    fixedtime(
        "profile", "--policy", policy, "--rate=2e-2", "--margin=50", "--", *command, calls // 2
    )
    print(policy.read_text())
    protected = [FIXEDTIME, "run", "--policy", policy, "--", *command, calls]
    return unprotected, lambda: rows_of(*protected)


def test_the_length_of_a_python_ecdsa_nonce_is_hidden(tmp_path):
    hook, command = "python:ecdsa.keys:SigningKey.sign_digest", [PYTHON, HERE / "sign_ecdsa.py"]
    assert_closed(*before_and_after(tmp_path, hook, command, 2400), 2000)


def test_the_leak_of_bad_rsa_padding_in_bouncy_castle_is_cut_to_under_100_ns(tmp_path):
    command = [*JAVA, "-cp", CLASS_PATH, "KeyExchange"]
    assert_cut(*before_and_after(tmp_path, "java:KeyExchange#unwrap", command, 8000), 100)
