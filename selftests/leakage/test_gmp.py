# SPDX-License-Identifier: MIT
"""The main job: an unmodified program's mpz_powm leaks its exponent's length, and then does not."""

import io
import re

import numpy as np
import pytest

from harness.leakcheck import assert_bounded, assert_exceeds
from harness.support import BUILD, FIXEDTIME, fixedtime, run, write_policy
from leakage.sizing import PROCESSES, sample_enough

POWM = BUILD / "examples/powm"
PILOT_CALLS = 1000  # in each of three processes
BOUND_NS = 1000


def powm(*command):
    """The classes, the times and the checksums of the results."""
    results = [run(*command) for _ in range(PROCESSES)]
    rows = np.vstack(
        [np.loadtxt(io.StringIO(r.stdout), str, delimiter=",", skiprows=1) for r in results]
    )
    # A warning of overtimes may stand beside the checksum.
    checksums = {re.search(r"checksum of the results: (\w+)", r.stderr)[1] for r in results}
    return rows[:, 0], rows[:, 1].astype(float), checksums


@pytest.mark.timing
def test_the_length_of_the_exponent_is_hidden_by_default(tmp_path):
    policy = write_policy(tmp_path, "[powm]\nhook = libgmp.so.10:__gmpz_powm\n")
    fixedtime("profile", "--policy", policy, "--", POWM, 3000)
    print(policy.read_text())
    checksums = {}

    def protected(calls):
        *samples, checksums[calls] = powm(FIXEDTIME, "run", "--policy", policy, "--", POWM, calls)
        return samples

    classes, ns = sample_enough(protected, BOUND_NS, PILOT_CALLS)
    assert_bounded("protected", classes, ns, BOUND_NS, processes=PROCESSES)
    planted = ns + 2 * BOUND_NS * (classes == "256-bit")
    assert_exceeds("with twice the bound added", classes, planted, BOUND_NS, processes=PROCESSES)

    *unprotected, expected = powm(POWM, max(checksums))
    assert_exceeds("unprotected", *unprotected, BOUND_NS, processes=PROCESSES)
    assert checksums[max(checksums)] == expected
