# SPDX-License-Identifier: MIT
"""Hooks close the published leaks of Debian's python-ecdsa and Bouncy Castle."""

import pytest

from bindings.programs import CLASS_PATH, HERE, JAVA, PYTHON, assert_closed, rows_of
from support import FIXEDTIME, fixedtime, write_policy

pytestmark = pytest.mark.timing


def check_hook_closes(folder, hook, command, calls, bound_ns):
    policy = write_policy(folder, f"[case]\nhook = {hook}\n")
    unprotected = rows_of(*command, calls // 2, processes=1)
    fixedtime(
        "profile", "--policy", policy, "--rate=2e-2", "--margin=50", "--", *command, calls // 2
    )
    print(policy.read_text())
    protected = rows_of(FIXEDTIME, "run", "--policy", policy, "--", *command, calls)
    assert_closed(unprotected, protected, bound_ns)


def test_the_length_of_a_python_ecdsa_nonce_is_hidden(tmp_path):
    command = [PYTHON, HERE / "sign_ecdsa.py"]
    check_hook_closes(tmp_path, "python:ecdsa.keys:SigningKey.sign_digest", command, 2400, 2000)


def test_bad_rsa_padding_in_bouncy_castle_is_hidden(tmp_path):
    command = [*JAVA, "-cp", CLASS_PATH, "KeyExchange"]
    check_hook_closes(tmp_path, "java:KeyExchange#unwrap", command, 12_000, 500)
