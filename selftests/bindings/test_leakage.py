# SPDX-License-Identifier: MIT
"""The C and C++ scopes hide a loop's length. selftests/evidence has Python and Java."""

import pytest

from harness.leakcheck import assert_bounded, assert_detected
from harness.support import write_policy
from leakage.sampling import sample

pytestmark = pytest.mark.timing


@pytest.mark.parametrize("way", ["scope", "guard", "call"])
def test_c_and_cpp_hide_the_length_of_a_loop(tmp_path, way):
    env = {"FIXEDTIME_POLICY": write_policy(tmp_path, "[loop]\nbudget = 1us\n")}
    assert_detected("unprotected", *sample("scope", "none", 5000))
    assert_bounded("protected", *sample("scope", way, 100_000, env=env), 10)
