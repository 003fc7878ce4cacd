# SPDX-License-Identifier: MIT
"""Each binding hides the length of a loop that is plain to see without it."""

import pytest

from bindings.programs import CLASS_PATH, HERE, JAVA, PYTHON, WITH_BINDING, assert_closed, rows_of
from leakage.sampling import sample
from leakcheck import assert_detected, assert_quiet, examine
from support import write_policy

pytestmark = pytest.mark.timing


@pytest.mark.parametrize("way", ["scope", "guard", "call"])
def test_c_and_cpp_hide_the_length_of_a_loop(tmp_path, way):
    env = {"FIXEDTIME_POLICY": write_policy(tmp_path, "[loop]\nbudget = 1us\n")}
    assert_closed(sample("scope", "none", 5000), sample("scope", way, 50_000, env=env), 10)


@pytest.mark.parametrize("way", ["decorator", "with"])
def test_python_cuts_the_leak_of_a_loop_to_under_50_ns(way):
    """The bytecode after the pad meets the branch predictor as the work left it.

    That moves the time by a few nanoseconds, which these samples can show. So
    the verdict is printed, and the bound is asserted.
    """

    def loop(*arguments):
        return rows_of(PYTHON, HERE / "loop.py", *arguments, env=WITH_BINDING)

    assert assert_detected("unprotected", *loop("none", 2000)).shift.low_ns > 10 * 50
    assert examine("protected", *loop(way, 15_000)).bound_ns < 50


def test_java_hides_the_length_of_a_loop():
    command = [*JAVA, "-cp", CLASS_PATH, "Binding"]
    assert_closed(rows_of(*command, "none", 20_000), rows_of(*command, "protected", 30_000), 50)


def test_no_other_python_thread_sees_the_work_end():
    def watch(mode, calls):
        return rows_of(PYTHON, HERE / "watch_gil.py", mode, calls, env=WITH_BINDING, processes=1)

    assert_detected("the GIL released in the pad", *watch("released", 200))
    assert_detected("the GIL held in the pad only", *watch("held", 200))
    assert_quiet("the binding", *watch("binding", 600), 100_000)
