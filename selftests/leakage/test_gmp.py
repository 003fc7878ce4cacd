# SPDX-License-Identifier: MIT
"""The main job: an unmodified program's mpz_powm leaks its exponent's length, and then does not."""

import io
import re

import numpy as np
import pytest

from harness.leakcheck import assert_bounded, assert_detected
from harness.support import BUILD, FIXEDTIME, fixedtime, run, write_policy

POWM = BUILD / "examples/powm"
CALLS = 3400  # in each of three processes
BOUND_NS = 1000


def powm(*command):
    """The classes, the times and the checksums of the results."""
    results = [run(*command) for _ in range(3)]
    rows = np.vstack(
        [np.loadtxt(io.StringIO(r.stdout), str, delimiter=",", skiprows=1) for r in results]
    )
    # A warning of overtimes may stand beside the checksum.
    checksums = {re.search(r"checksum of the results: (\w+)", r.stderr)[1] for r in results}
    return rows[:, 0], rows[:, 1].astype(float), checksums


@pytest.mark.timing
def test_the_length_of_the_exponent_is_hidden(tmp_path):
    policy = write_policy(tmp_path, "[powm]\nhook = libgmp.so.10:__gmpz_powm\n")
    classes, ns, checksums = powm(POWM, CALLS)
    assert_detected("unprotected", classes, ns)

    fixedtime("profile", "--policy", policy, "--rate", "1e-3", "--margin", "50", "--", POWM, 3000)
    # Credit for a noisy host's stalls would blur the times, and so widen the bound.
    policy.write_text(policy.read_text() + "stalls = absorb\n")
    print(policy.read_text())
    classes, ns, protected_checksums = powm(FIXEDTIME, "run", "--policy", policy, "--", POWM, CALLS)
    assert_bounded("protected", classes, ns, BOUND_NS, processes=3)
    assert_detected(
        "protected, with the bound added", classes, ns + BOUND_NS * (classes == "256-bit")
    )
    assert protected_checksums == checksums
