# SPDX-License-Identifier: MIT
"""Leaks in Debian's libcrypt and libcrypto are there before hooking, and under a bound after."""

import numpy as np
import pytest

from harness.hooking import HOOKS
from harness.leakcheck import assert_bounded, assert_detected
from harness.support import FIXEDTIME, run, write_policy

pytestmark = pytest.mark.timing

PROCESSES = 3


def sample(leak, calls, policy=None):
    """Returns the classes, the times, and the set of results that the processes computed."""
    prefix = [FIXEDTIME, "run", "--policy", policy, "--"] if policy else []
    rows, results = [], set()
    for _ in range(PROCESSES):
        *lines, result = run(*prefix, HOOKS / "native_leaks", leak, calls).stdout.splitlines()
        rows.append(np.loadtxt(lines, dtype=np.int64))
        results.add(result)
    return *np.concatenate(rows).T, results


def assert_closed(leak, calls, policy, names, bound_ns):
    *before, expected = sample(leak, calls)
    assert_detected(f"{leak} unprotected", *before, names=names)
    *after, results = sample(leak, calls, policy)
    assert_bounded(f"{leak} protected", *after, bound_ns, names, PROCESSES)
    assert results == expected


@pytest.mark.slow
def test_crypt_r_does_not_tell_sha512_from_yescrypt(tmp_path):
    policy = write_policy(tmp_path, "[login]\npreset = crypt\nbudget = 60ms\n")
    assert_closed("crypt", 80, policy, ("sha512", "yescrypt"), bound_ns=100_000)


def test_table_aes_does_not_tell_cold_tables_from_warm(tmp_path):
    policy = write_policy(tmp_path, "[aes]\nhook = libcrypto.so.3:AES_encrypt\nbudget = 5us\n")
    assert_closed("aes", 100_000, policy, ("cold", "warm"), bound_ns=10)
