# SPDX-License-Identifier: MIT
"""python: hooks start in the interpreter that finally runs, however that was started."""

import os
import sysconfig

import pytest

from bindings.programs import PYTHON, assert_refused, run_hooked, write_files
from harness.support import BUILD, PROGRAMS, run

HOOK = "python:script:check"
SCRIPT = """
    import os, sys
    sys.path.append(os.path.dirname(__file__))
    from timer import padded
    def check(x):
        return x + 1
    print(padded(check, 1), flush=True)
"""


@pytest.fixture
def folder(tmp_path):
    write_files(tmp_path, script=SCRIPT)
    return tmp_path


def write_script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def test_no_option_or_environment_keeps_the_hooks_out(folder):
    write_files(folder, other__sitecustomize="")
    write_script(
        folder / "isolated", f"#!{PYTHON} -IS\nimport sys; sys.path += ['.']; import script"
    )
    lines = [
        f"{PYTHON} -X dev -E script.py",
        "./isolated",
        f"env -i {PYTHON} script.py",
        f"export PYTHONPATH=$PWD/other; timeout 60 {PYTHON} script.py",
    ]
    start = write_script(folder / "start", "\n".join(["#!/bin/sh -e", *lines]))
    result = run_hooked(folder, HOOK, start)
    assert (result.stdout, result.stderr) == ("2\n" * len(lines), "")


def test_code_that_the_site_module_runs_is_padded(folder):
    write_files(folder, sitecustomize="import script")
    result = run_hooked(folder, HOOK, "nice", PYTHON, "-c", "", env={"PYTHONPATH": folder})
    assert (result.stdout, result.stderr) == ("2\n", "")


def test_each_interpreter_of_a_program_that_embeds_python_is_padded(folder):
    library = sysconfig.get_config_var("INSTSONAME")
    source = "import sys; sys.path += ['.']; import script"
    result = run_hooked(folder, HOOK, PROGRAMS / "bindings-embedded", library, source)
    assert result.stdout == "2\n" * 3


@pytest.mark.parametrize(
    ("hook", "command", "cause"),
    [
        ("python:scrpit:check", ["./start"], "finds no module scrpit"),
        ("python:scrpit:check", ["timeout", "60", PYTHON, "-I", "script.py"], "no module scrpit"),
        ("python:__main__:chekc", ["./start"], "__main__ defines no chekc"),
        ("python:script:chekc", ["sh", "-c", f"{PYTHON} -m script; exit $?"], "defines no chekc"),
        ("python:script:chekc", [PYTHON, "-E", "script.py"], "defines no chekc"),
    ],
)
def test_a_wrong_name_stops_the_program_behind_any_launcher(folder, hook, command, cause):
    write_script(folder / "start", f"#!/bin/sh\nexport PYTHONPATH=/\nexec {PYTHON} script.py")
    assert_refused(run_hooked(folder, hook, *command, status=2), cause)


def test_unrelated_interpreters_run_and_only_those_before_the_program_are_mentioned(folder):
    child = f"import subprocess; subprocess.run(['{PYTHON}', '-c', 'print(3)'], cwd='/', env={{}})"
    script = f'(cd / && {PYTHON} -m base64 </dev/null); exec {PYTHON} -c "import script; {child}"'
    result = run_hooked(folder, HOOK, "sh", "-c", script)
    assert result.stdout == "2\n3\n"
    assert result.stderr.count("\n") == result.stderr.count(f"{HOOK} protects nothing in") == 1


def test_a_module_that_a_server_will_put_on_its_path_is_accepted(folder):
    server = "import os, sys; sys.path += [sys.argv[-1].rpartition('=')[2]]; import script"
    write_files(folder, bin__server=server, site__other="")
    assert run_hooked(folder, HOOK, PYTHON, "bin/server.py", "-q=.").stdout == "2\n"
    command = [PYTHON, "../bin/server.py", "--chdir", folder]
    assert run_hooked(folder / "site", HOOK, *command).stdout == "2\n"


def test_a_command_that_cannot_start_python_is_refused(folder):
    assert_refused(run_hooked(folder, HOOK, "echo", "ran", status=2), "is not Python")


def test_a_dry_run_that_shows_no_hooks_does_not_pass(folder):
    assert_refused(run_hooked(folder, HOOK, PYTHON, "-V", status=2), "does not start with hooks")


def test_the_program_sees_none_of_the_commands_modules(folder):
    source = "import sys; print(*sys.modules)"
    loaded = set(run_hooked(folder, HOOK, PYTHON, "-S", "-c", source).stdout.split())
    own = {name.split(".")[1] for name in loaded if name.startswith("fixedtime.")}
    assert own <= {"inprocess", "_native"}
    assert not loaded & {"ctypes", "sysconfig", "threading", "typing"}


def test_a_free_threaded_python_is_refused_for_that(folder):
    """FREE_PYTHON may name a real one. Otherwise this one poses as such."""
    python = os.environ.get("FREE_PYTHON")
    source = "import fixedtime; fixedtime.Interval"
    source = source if python else f"import sys; sys.abiflags = 't'; {source}"
    env = {"PYTHONPATH": BUILD / "lib/fixedtime/python"}
    assert (
        "cannot run in a free-threaded"
        in run(python or PYTHON, "-c", source, env=env, status=1).stderr
    )
    if python:
        assert_refused(run_hooked(folder, HOOK, python, "script.py", status=2), "free-threaded")
