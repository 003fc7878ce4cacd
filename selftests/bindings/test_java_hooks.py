# SPDX-License-Identifier: MIT
"""java: hooks pad a method on every way out, or stop the JVM."""

import os
import shutil
from pathlib import Path

import pytest

from bindings.programs import JAVA, SUBJECTS, assert_refused, run_hooked
from harness.hooking import BUDGET_NS
from harness.support import run

VAULT = [*JAVA, "-XX:TieredStopAtLevel=1", "-cp", SUBJECTS, "Vault"]


def calls(result):
    """Each call's result, and the names of those that took the budget."""
    rows = [line.split() for line in result.stdout.splitlines()]
    return [row[1] for row in rows], {row[0] for row in rows if int(row[2]) >= BUDGET_NS}


def test_methods_are_padded_and_the_users_options_are_kept(tmp_path):
    hooks = "java:Vault#check java:Vault$Key#call java:java.math.BigInteger#modInverse"
    theirs = {"JAVA_TOOL_OPTIONS": "-Dtheirs=kept"}
    results, padded = calls(run_hooked(tmp_path, hooks, *VAULT, env=theirs))
    assert results == ["3", "negative", "abc", "key", "5", "kept"]
    assert padded >= {"static", "throws", "recursive", "nested", "jdk"}


@pytest.mark.parametrize("passed_on", ["java.", "''"])
def test_a_class_of_another_loader_is_padded_behind_a_script(tmp_path, passed_on):
    """The first asks its parent for nothing but java.*, as in OSGi."""
    script = " ".join(map(str, [*VAULT, SUBJECTS, passed_on]))
    _, padded = calls(run_hooked(tmp_path, "java:Vault#check", "sh", "-c", script))
    assert padded >= {"static", "throws", "recursive"}


def test_a_misspelt_class_stops_the_jvm_behind_a_script_unless_it_may_come_late(tmp_path):
    command = ["sh", "-c", " ".join(map(str, VAULT))]
    assert_refused(run_hooked(tmp_path, "java:Valut#check", *command, status=2), "class path")
    result = run_hooked(tmp_path, "java:Valut#check", *command, env={"FIXEDTIME_LATE_HOOKS": 1})
    assert calls(result)[0][0] == "3"


@pytest.mark.parametrize(
    ("hook", "cause"),
    [
        ("java:Vault#chekc", "no body for a method of that name"),
        ("java:Vault#foreign", "the method is native"),
        ("java:java.lang.Math#fma", "the JIT compiler replaces"),
        ("java:Vault.check", "write java:CLASS#METHOD"),
    ],
)
def test_a_hook_that_cannot_be_placed_stops_the_start(tmp_path, hook, cause):
    result = run_hooked(tmp_path, hook, *VAULT, status=2)
    assert_refused(result, cause)
    assert f"policy.ini:2: cannot hook {hook}: " in result.stderr


def test_a_command_that_starts_no_jvm_and_a_key_for_native_hooks_are_refused(tmp_path):
    assert_refused(run_hooked(tmp_path, "java:Vault#check", "echo", status=2), "is not Java")
    result = run_hooked(tmp_path, "java:Vault#check", *VAULT, extra="skip = arg1 == NULL", status=2)
    assert_refused(result, '"skip" is for native hooks only')


def test_a_jvm_that_is_unrelated_runs_and_then_the_program_is_padded(tmp_path):
    vault = " ".join(map(str, VAULT))
    script = f"{JAVA[0]} -version && env -i JAVA_TOOL_OPTIONS=-Dtheirs=own {vault}"
    result = run_hooked(tmp_path, "java:Vault#check", "sh", "-c", script)
    assert "fixedtime:" not in result.stderr
    results, padded = calls(result)
    assert results[-1] == "own" and "static" in padded


def test_a_runtime_without_java_instrument_is_refused_for_that(tmp_path):
    """The launcher finds its runtime from its own path, so a copy with links will do."""
    home = Path(JAVA[0]).resolve().parents[1]
    shutil.copytree(
        home / "lib", tmp_path / "lib", copy_function=os.symlink, ignore_dangling_symlinks=True
    )
    (tmp_path / "bin").mkdir()
    for name in "bin/java", "lib/libjli.so", "lib/server/libjvm.so":
        (tmp_path / name).unlink(missing_ok=True)
        shutil.copy(home / name, tmp_path / name)
    (tmp_path / "lib/libinstrument.so").unlink()
    command = [tmp_path / "bin/java", *VAULT[1:]]
    assert calls(run(*command))[0][0] == "3"
    result = run_hooked(tmp_path, "java:Vault#check", *command, status=2)
    assert_refused(result, "lacks the module java.instrument")
    result = run_hooked(tmp_path, "java:Vault#check", "nice", *command, status=None)
    assert result.returncode and not result.stdout and "java.instrument" in result.stderr
