# SPDX-License-Identifier: MIT
"""java: hooks pad a method on every way out, or stop the JVM."""

import pytest

from bindings.programs import JAVA, SUBJECTS, assert_refused, run_hooked
from fixedtime.launch import runtimes
from harness.hooking import BUDGET_NS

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


def test_a_class_of_another_loader_is_padded_behind_a_script(tmp_path):
    script = " ".join(map(str, [*VAULT, SUBJECTS]))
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


def test_arranging_twice_changes_nothing():
    env = {"JAVA_TOOL_OPTIONS": "-Da='b c'", "PYTHONPATH": "/a::/b"}
    once = runtimes.java_variables(env, "late") | runtimes.python_variables(env)
    assert once == runtimes.java_variables(once, "late") | runtimes.python_variables(once)
    assert all(once[name].endswith(value) for name, value in env.items())
