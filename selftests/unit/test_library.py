# SPDX-License-Identifier: MIT
"""The C tests of the library, and what it does with a policy."""

import os
import re
import shutil

import pytest

from fixedtime import native
from harness.support import BUILD, PROGRAMS, ROOT, run, write_policy
from unit.calling import CALLER, Caller

C_TESTS = [
    (source.stem, name)
    for source in sorted((ROOT / "selftests/unit").glob("*.c"))
    if source.stem != "levels"
    for name in re.findall(r"^TEST\((\w+)\)", source.read_text(), re.M)
]
needs_no_module = pytest.mark.skipif(
    os.path.exists("/dev/fixedtime"), reason="the module is loaded"
)


@pytest.mark.parametrize(("program", "name"), C_TESTS)
def test_c(program, name):
    if name.startswith("rtm_") and native.core().ft_probe_rtm():
        pytest.skip(native.last_error())
    run(PROGRAMS / f"unit-{program}", name)


def test_the_work_lies_between_xbegin_and_xend():
    listing = run("objdump", "--disassemble=ft_rtm_attempt", BUILD / "lib/libfixedtime.so").stdout
    steps = re.findall(r"\t(xbegin|xend|xabort|syscall|call +\*?)", listing)
    assert [" ".join(step.split()) for step in steps] == ["xbegin", "call *", "xend"]


def test_the_fallback_clock_pads_too():
    name = "no_call_is_shorter_than_its_budget"
    run(PROGRAMS / "unit-api", name, env={"FIXEDTIME_CLOCK": "monotonic"})


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("[other]\nbudget = 1ms\n", r"ENOENT .*policy.ini has no section \[a\]"),
        ("[a]\nwait = spin\n", r"EINVAL .*policy.ini:1: \[a\] has no budget"),
        pytest.param(
            "[a]\nbudget = 1ms\nrequire = isolation\n",
            r"EOPNOTSUPP \[a\] requires isolation, but the module is not loaded",
            marks=needs_no_module,
        ),
        pytest.param(
            "[a]\nbudget = 1ms\nblocking = refuse\n",
            r"EOPNOTSUPP \[a\] requires isolation",
            marks=needs_no_module,
        ),
        pytest.param(
            "[a]\nbudget = 1ms\nrequire = exclusive\n",
            r"EOPNOTSUPP \[a\] requires exclusive",
            marks=needs_no_module,
        ),
    ],
)
def test_an_interval_that_cannot_be_protected_is_an_error(tmp_path, text, error):
    environment = {"FIXEDTIME_POLICY": write_policy(tmp_path, text)}
    assert re.match(error, run(CALLER, env=environment, input="a 1 0 0\n", status=1).stdout)


@pytest.mark.parametrize("keys", ["budget = 2us", "budget = 25us\nstalls = credit"])
def test_at_most_one_short_call_in_200_makes_a_system_call(tmp_path, keys):
    environment = {"FIXEDTIME_POLICY": write_policy(tmp_path, f"[a]\n{keys}\n")}

    def system_calls(count):
        trace = tmp_path / "trace"
        run("strace", "-o", trace, CALLER, env=environment, input=f"a {count} 0 0\n")
        return len(trace.read_text().splitlines())

    assert 0 < system_calls(20_001) - system_calls(1) <= 20_000 / 200


def test_a_short_budget_that_may_not_rise_is_reported_once(tmp_path):
    environment = {"FIXEDTIME_POLICY": write_policy(tmp_path, "[a]\nbudget = 10us\nrise = no\n")}
    errors = run(CALLER, env=environment, input="a 50 300000 0\n").stderr
    assert errors.count("[a] missed its deadline") == 1


def test_a_stray_profile_variable_does_not_turn_protection_off(tmp_path):
    policy = write_policy(tmp_path, "[a]\nbudget = 1ms\n")
    environment = {"FIXEDTIME_POLICY": policy, "FIXEDTIME_PROFILE": policy}
    output = run(CALLER, env=environment, input="a 1 0 0\n", status=1).stdout
    assert output.startswith("EINVAL FIXEDTIME_PROFILE names")


@pytest.mark.skipif(os.geteuid() != 0, reason="making a setuid program needs root")
def test_a_setuid_program_ignores_the_environments_policy(tmp_path):
    if os.statvfs(tmp_path).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary folder is mounted nosuid")
    program = tmp_path / "caller"
    source = BUILD / "obj/selftests/unit/caller.c.o"
    run("cc", source, f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lfixedtime", "-o", program)
    environment = {"FIXEDTIME_POLICY": write_policy(tmp_path, "[chosen]\nbudget = 1ms\n")}
    assert int(run(program, env=environment, input="chosen 1 0 0\n").stdout) >= 10**6
    shutil.chown(program, group=65534)
    program.chmod(0o2755)
    output = run(program, env=environment, input="chosen 1 0 0\n", status=1).stdout
    assert "/etc/fixedtime/policy.ini" in output


def test_an_edited_budget_takes_effect_without_a_restart(tmp_path):
    policy = write_policy(tmp_path, "[a]\nbudget = 1ms\n[b]\nbudget = 1ms\nreload = no\n")
    with Caller(policy) as caller:
        assert 10**6 <= caller.call("a", 5) < 50 * 10**6
        edited = "[b]\nbudget = 50ms\nreload = no\n[a]\nbudget = 50ms\n"
        write_policy(tmp_path, edited, "new.ini").replace(policy)
        caller.let_it_notice()
        assert caller.call("a") >= 50 * 10**6
        assert caller.call("b", 5) < 50 * 10**6


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda path: path.write_text("[a]\nbudget = 1\n"), 'policy.ini:2: budget "1" has no unit'),
        (lambda path: path.write_text("[a]\nbudget = 1us\nwait = sleep\n"), "needs a restart"),
        (lambda path: path.write_text("[b]\nbudget = 1us\n"), "needs a restart"),
        (lambda path: path.chmod(0o666), "writable by other users"),
        (lambda path: path.unlink(), "No such file"),
    ],
)
def test_a_bad_edit_is_reported_and_leaves_the_old_budget(tmp_path, edit, complaint):
    policy = write_policy(tmp_path, "[a]\nbudget = 5ms\n")
    with Caller(policy) as caller:
        caller.call("a")
        edit(policy)
        caller.let_it_notice()
        assert caller.call("a") >= 5 * 10**6
    assert complaint in caller.errors
    assert "the old budgets stay in force" in caller.errors
