# SPDX-License-Identifier: MIT
"""What a start script runs before the program prints what it would without protection."""

import pytest

from bindings.programs import JAVA, PYTHON, SUBJECTS, run_hooked, write_files
from harness.support import fixedtime, run, write_policy
from hooks.compiling import compile_c

HOOKS = "java:Vault#check python:site_login:verify"


def script_of(folder, *lines):
    path = folder / "start"
    path.write_text("\n".join(["#!/bin/sh", *lines, ""]))
    path.chmod(0o755)
    return path


def test_output_that_the_script_reads_has_nothing_of_ours(tmp_path):
    write_files(tmp_path, probe="print('probed')")
    compile_c(tmp_path / "static", "int main(void) { return 0; }", "-static")
    helpers = [f"{JAVA[0]} -version", f"{PYTHON} probe.py", "sh -c './static; echo $?'"]
    start = script_of(tmp_path, *(f"{helper} 2>&1 | cat" for helper in helpers))
    result = run_hooked(tmp_path, HOOKS, start)
    assert (result.stdout, result.stderr) == (run(start, cwd=tmp_path).stdout, "")


def test_a_runtime_that_starts_no_program_says_nothing_anywhere(tmp_path):
    start = script_of(tmp_path, f"{JAVA[0]} --version", f"{PYTHON} -c pass", f"echo | {PYTHON}")
    assert run_hooked(tmp_path, HOOKS + " python:__main__:verify", start).stderr == ""


def test_an_entry_point_may_probe_the_runtime_that_it_is_given(tmp_path):
    start = script_of(tmp_path, '"$1" -version 2>&1 | head -n 1', 'exec "$@"')
    result = run_hooked(tmp_path, "java:Vault#check", start, *JAVA, "-cp", SUBJECTS, "Vault")
    assert " version " in result.stdout.splitlines()[0] and result.stderr == ""


def test_profile_leaves_a_helpers_output_alone_too(tmp_path):
    write_files(tmp_path, site_login="def verify(): pass\nfor _ in range(50): verify()")
    start = script_of(tmp_path, f"{PYTHON} -c 'print(1)' 2>&1 | cat", f"{PYTHON} site_login.py")
    text = "[a]\nhook = python:site_login:verify\nhook = libc.so.6:getloadavg\n"
    command = ["--stress=none", "--policy", write_policy(tmp_path, text), "--", start]
    assert fixedtime("profile", *command, cwd=tmp_path).stdout.startswith("1\n")


@pytest.mark.parametrize(
    ("hook", "program"),
    [
        ("python:scrpit:verify", f"{PYTHON} script.py"),
        ("java:Valut#check", f"{JAVA[0]} -cp {SUBJECTS} Vault"),
    ],
)
def test_a_program_that_the_hook_misses_still_warns_the_operator(tmp_path, hook, program):
    write_files(tmp_path, script="")
    result = run_hooked(tmp_path, hook, script_of(tmp_path, program, "true"))
    assert f"{hook} protects nothing in process" in result.stderr
