# SPDX-License-Identifier: MIT
"""The relocator moves an entry faithfully, or says why not."""

from collections import Counter

import pytest

from harness.hooking import HOOKS
from harness.support import run


@pytest.mark.parametrize("library", ["libc.so.6", "libcrypto.so.3", "libgmp.so.10"])
def test_every_export_is_moved_or_refused_with_a_reason(library):
    lines = run(HOOKS / "relocate_exports", library).stdout.splitlines()
    outcomes = Counter(line.partition(" ")[2] for line in lines)
    print(library, dict(outcomes))
    assert len(lines) > 500
    assert not [line for line in lines if line.endswith(" WRONG")]
    assert outcomes["moved"] > 0.99 * len(lines)


def test_arbitrary_bytes_are_moved_faithfully_or_refused(tmp_path):
    # Clang 14's sanitizers crash at random on kernels with wide address randomisation.
    fuzzer = ["setarch", "-R", HOOKS / "relocate_fuzz"]
    result = run(*fuzzer, "-seed=1", "-runs=200000", "-max_len=48", cwd=tmp_path)
    assert "Done 200000 runs" in result.stderr
