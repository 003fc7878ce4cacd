# SPDX-License-Identifier: MIT
"""Hooks and the binding work in isolated sub-interpreters, and only in tested versions."""

import pytest

from bindings.programs import PYTHON, WITH_BINDING, other_pythons, run_hooked, write_files
from harness.hooking import BUDGET_NS
from harness.support import run

OPENING = """
        import os, sys, threading
        try:
            import _interpreters as interpreters
        except ImportError:
            import _xxsubinterpreters as interpreters

        def isolated(source):
            other = interpreters.create()
            source = f"import sys; sys.path += {sys.path}; {source}"
            failure = interpreters.run_string(other, source)
            interpreters.destroy(other)
            assert not failure, failure
"""


def newest(version):
    pythons = other_pythons()
    if max(pythons, default=()) < version:
        pytest.skip("pyenv has no CPython {}.{} or later here".format(*version))
    return pythons[max(pythons)]


def test_one_that_loads_no_hooked_code_runs_as_before(tmp_path):
    source = """
        from timer import padded
        def check(): pass
        isolated("print(2 ** 10, flush=True)")
        padded(check)
    """
    write_files(tmp_path, main=OPENING + source)
    result = run_hooked(tmp_path, "python:__main__:check", newest((3, 12)), "main.py")
    assert result.stdout == "1024\n"


def test_each_pads_its_own_calls_while_the_others_run(tmp_path):
    source = """
        import timer, vault
        def work():
            isolated("import timer, vault; [timer.padded(vault.check) for _ in range(5)]")
            done.append(timer.padded(vault.check))
        done = []
        threads = [threading.Thread(target=work) for _ in range(2)]
        [each.start() for each in threads]
        [each.join() for each in threads]
        assert done == [7, 7] and sys.getswitchinterval() == 0.005
    """
    write_files(tmp_path, main=OPENING + source, vault="def check(): return 7")
    run_hooked(tmp_path, "python:vault:check", newest((3, 12)), "main.py")


def test_the_binding_reserves_the_gil_of_its_own_interpreter(tmp_path):
    """The main interpreter never loads the binding."""
    inner = f"""
        import sys, fixedtime, timer
        interval = fixedtime.Interval("test", budget_ns={BUDGET_NS})
        assert timer.padded(interval(sys.getswitchinterval)) > 0.005 == sys.getswitchinterval()
        timer.padded(lambda: interval.ticket().wait())
        try:
            fixedtime.Interval("test", budget_ns=1)
        except fixedtime.Error:
            print("refused", flush=True)
    """
    write_files(tmp_path, main=OPENING + "        isolated('import inner')", inner=inner)
    assert run(newest((3, 12)), tmp_path / "main.py", env=WITH_BINDING).stdout == "refused\n"


@pytest.mark.parametrize("module", ["__main__", "main"])
def test_a_pool_of_interpreters_pads_a_function_of_the_script(tmp_path, module):
    source = """
        from concurrent.futures import InterpreterPoolExecutor
        from timer import padded
        def check(): return 7
        if __name__ == "__main__":
            with InterpreterPoolExecutor(1) as pool:
                print(pool.submit(padded, check).result())
    """
    write_files(tmp_path, main=source)
    command = f"python:{module}:check", newest((3, 14)), "main.py"
    assert run_hooked(tmp_path, *command, env={"PYTHONPATH": tmp_path}).stdout == "7\n"


@pytest.mark.parametrize(
    ("pretence", "cause"),
    [
        ("sys.version_info = (3, 99, 0)", "tested only up to CPython 3."),
        ("sys.abiflags = 't'", "free-threaded"),
        ("sys.getswitchinterval = lambda: 0.123", "GIL is not where"),
    ],
)
def test_a_cpython_whose_gil_is_unknown_is_refused(pretence, cause):
    source = f"import inspect, sys, typing; {pretence}; from fixedtime import Interval"
    assert cause in run(PYTHON, "-c", source, env=WITH_BINDING, status=1).stderr
