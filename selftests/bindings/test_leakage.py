# SPDX-License-Identifier: MIT
"""Each binding hides the length of a loop that is plain to see without it."""

import pytest

from bindings.programs import (
    CLASS_PATH,
    HERE,
    JAVA,
    PYTHON,
    WITH_BINDING,
    assert_closed,
    assert_cut,
    rows_of,
)
from harness.support import write_policy
from leakage.sampling import sample

pytestmark = pytest.mark.timing


@pytest.mark.parametrize("way", ["scope", "guard", "call"])
def test_c_and_cpp_hide_the_length_of_a_loop(tmp_path, way):
    env = {"FIXEDTIME_POLICY": write_policy(tmp_path, "[loop]\nbudget = 1us\n")}
    assert_closed(sample("scope", "none", 5000), lambda: sample("scope", way, 50_000, env=env), 10)


def python_loop(*arguments):
    return rows_of(PYTHON, HERE / "loop.py", *arguments, env=WITH_BINDING)


@pytest.mark.parametrize("way", ["decorator", pytest.param("with", marks=pytest.mark.slow)])
def test_python_hides_the_length_of_a_loop(way):
    """On Intel CPUs some runs tell the classes apart under `with`; see docs/bindings.md."""
    assert_closed(python_loop("none", 2000), lambda: python_loop(way, 15_000), 50)


def test_python_with_cuts_the_leak_of_a_loop_to_under_50_ns():
    assert_cut(python_loop("none", 2000), lambda: python_loop("with", 15_000), 50)


def test_java_hides_the_length_of_a_loop():
    command = [*JAVA, "-cp", CLASS_PATH, "Binding"]
    unprotected = rows_of(*command, "none", 20_000)
    assert_closed(unprotected, lambda: rows_of(*command, "protected", 30_000), 50)
