# SPDX-License-Identifier: MIT
"""`fixedtime run` becomes the command, or refuses with the cause and the mend."""

import os
import shutil
import signal

import pytest

from fixedtime.errors import UserError
from fixedtime.launch import preflight
from harness.hooking import (
    CALLER,
    HOOKS,
    SUBJECT,
    assert_padded,
    build_id,
    hook_policy,
    offset_of,
    preloaded,
)
from harness.support import FIXEDTIME, fixedtime, run, write_policy
from hooks.compiling import compile_c

ADD = "libsubject.so:subject_add"
POWM = "libgmp.so.10:__gmpz_powm"


def run_with(policy, *command, **options):
    return fixedtime("run", "--policy", policy, "--", *command, **options)


def assert_refused(result, *phrases):
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("fixedtime: ") and result.stderr.count("\n") == 1
    for phrase in phrases:
        assert phrase in result.stderr


def compile_program(folder, *flags, source=""):
    source += '\nint puts(const char *); int main(void) { return puts("ran") < 0; }'
    return compile_c(folder / "program", source, *flags)


def test_the_command_runs_padded(tmp_path):
    assert_padded(run_with(hook_policy(tmp_path, ADD), CALLER, "add"))


def test_streams_and_exit_status_are_the_commands_own(tmp_path):
    script = 'cat; echo "$1" >&2; exit 7'
    command = ["sh", "-c", script, "--", "--policy"]
    result = run_with(hook_policy(tmp_path, POWM), *command, input="in", status=7)
    assert (result.stdout, result.stderr) == ("in", "--policy\n")


def test_signals_are_the_commands_own(tmp_path):
    run_with(hook_policy(tmp_path, POWM), "sh", "-c", "kill -PIPE $$", status=-signal.SIGPIPE)


def test_the_environment_gains_two_variables_and_keeps_other_preloads(tmp_path):
    policy = hook_policy(tmp_path, POWM)
    given = ["LD_PRELOAD=libm.so.6", "FIXEDTIME_PROFILE=/dev/null"]
    result = run("env", "-i", *given, FIXEDTIME, "run", "--policy", policy, "--", "/usr/bin/env")
    assert dict(line.split("=") for line in result.stdout.splitlines()) == {
        "FIXEDTIME_POLICY": str(policy),
        "LD_PRELOAD": f"libm.so.6:{preloaded(policy)['LD_PRELOAD']}",
    }


def test_without_the_trial_a_hook_that_is_not_live_is_told(tmp_path):
    policy = hook_policy(tmp_path, "libsubject.so:subject_add", "libsubjcet.so:subject_add")
    env = {"LD_PRELOAD": preloaded(policy)["LD_PRELOAD"], "FIXEDTIME_POLICY": policy}
    result = run("env", CALLER, "add", env=env)
    assert result.stderr.count("libsubjcet.so:subject_add is not live yet") == 1
    result = run(CALLER, "add", env=env)
    assert_padded(result)
    assert "policy.ini:3: libsubjcet.so" in result.stderr and "libsubject.so" not in result.stderr
    assert not run(CALLER, "add", env=env | {"FIXEDTIME_LATE_HOOKS": 1}).stderr


def test_the_checks_run_none_of_the_programs_code(tmp_path):
    mark = tmp_path / "mark"
    source = f"""#include <fcntl.h>
        __attribute__((constructor)) void early(void) {{ creat("{mark}", 0600); }}"""
    library = compile_program(tmp_path, "-shared", "-fPIC", source=source).rename(tmp_path / "a.so")
    policy = hook_policy(tmp_path, f"{library}:early")
    for linked in ([], ["-Wl,--no-as-needed", library]):
        program = compile_program(tmp_path, *linked)
        fixedtime("run", "--check", "--policy", policy, "--", program)
    assert not mark.exists()
    run_with(policy, program)
    assert mark.exists()


def test_a_program_that_cannot_load_the_helper_is_not_run_by_the_checks(tmp_path):
    source = f"""#include <fcntl.h>
        __attribute__((constructor)) void early(void) {{ creat("{tmp_path}/mark", 0600); }}"""
    program = compile_program(tmp_path, source=source)
    with pytest.raises(UserError, match="cannot load .*denied.so"):
        preflight.dry_run(program, {"LD_PRELOAD": f"{tmp_path}/denied.so"})
    assert not (tmp_path / "mark").exists()


def test_a_plug_in_is_checked_before_it_is_loaded(tmp_path):
    assert_padded(run_with(hook_policy(tmp_path, "libplugin.so:subject_add"), CALLER, "dlopen"))
    result = run_with(hook_policy(tmp_path, "libplugin.so:nothing"), CALLER, "add", status=None)
    assert_refused(result, "libplugin.so has no symbol nothing")


def test_a_program_behind_a_shell_is_checked_and_hooked(tmp_path):
    command = ["sh", "-c", f"{CALLER} own"]
    assert_padded(run_with(hook_policy(tmp_path, "caller:own_function"), *command))
    result = run_with(hook_policy(tmp_path, "caller:nothing"), *command, status=None)
    assert_refused(result, "caller has no symbol nothing")


@pytest.mark.parametrize(
    ("hook", "cause"),
    [
        ("libsubjekt.so:subject_add", "no library or program named libsubjekt.so"),
        ("/no/such.so:subject_add", "check the path"),
        ("libsubject.so:subject_ad", "has no symbol subject_ad"),
        ("libsubject.so:subject_versioned@SUBJECT_3", "no such version"),
        ("libsubject.so:subject_data", "it is data"),
        ("libsubject.so:subject_cramped", "shorter than a jump"),
        ("libsubject.so:subject_loops_first", "branches into its own first five bytes"),
        ("libsubject.so:subject_entered_from_near", "other code branches into"),
        ("libsubject.so:subject_entered_from_far", "other code branches into"),
        ("libsubject.so:subject_cold_part", "a part of a function"),
        ("libplugin.so:subject_indirect", "IFUNC"),
        ("libc.so.6:longjmp", "watches it"),
        ("0123456789abcdef0123456789abcdef01234567+0x1100", "from another build"),
        ("libsubject.so:0123456789abcdef+0x1100", "from another build"),
        ("0123456789abcdef+zz", "hexadecimal"),
        ("subject_add+4", "write LIBRARY:SYMBOL"),
    ],
)
def test_a_hook_that_cannot_be_placed_stops_the_start(tmp_path, hook, cause):
    result = run_with(hook_policy(tmp_path, hook), CALLER, "add", status=None)
    assert_refused(result, f"policy.ini:2: cannot hook {hook}: ", cause)


def test_an_offset_inside_a_function_is_refused(tmp_path):
    hook = f"{build_id(SUBJECT)}+{int(offset_of(SUBJECT, 'subject_many'), 16) + 3:#x}"
    result = run_with(hook_policy(tmp_path, hook), CALLER, "add", status=None)
    assert_refused(result, "no function starts at")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("preset = openssl\nbudget = 1ms", "choose from: crypt gmp-powm"),
        (f"hook = {ADD}", "budget"),
        (f"hook = {ADD}\nbudget = 1ms\nrequire = exclusive", "requires exclusive"),
        (f"hook = {ADD}\nbudget = 1ms\n[b]\nhook = {ADD}@SUBJECT_1\nbudget = 2ms", "[a] hooks"),
    ],
)
def test_a_policy_that_cannot_hold_stops_the_start(tmp_path, text, cause):
    result = run_with(write_policy(tmp_path, f"[a]\n{text}\n"), CALLER, "add", status=None)
    assert_refused(result, cause)


@pytest.mark.parametrize("flag", ["-static", "-static-pie"])
def test_a_static_program_is_refused_however_it_is_started(tmp_path, flag):
    program = compile_program(tmp_path, flag)
    script = tmp_path / "script"
    script.write_text(f"#!{program}\n")
    script.chmod(0o755)
    for command in ([program], [script], ["env", "A=1", "timeout", "9", program]):
        result = run_with(hook_policy(tmp_path, POWM), *command, status=None)
        assert_refused(result, f"{program} is statically linked")


@pytest.mark.parametrize(
    "words", ["-i", "-", "--ignore-environment", "-u LD_PRELOAD", "A=1 LD_PRELOAD=libm.so.6"]
)
def test_a_wrapper_cannot_drop_the_helper(tmp_path, words):
    assert_padded(run_with(hook_policy(tmp_path, ADD), "env", *words.split(), CALLER, "add"))


def test_a_go_program_is_refused(tmp_path):
    source = 'const char info[] __attribute__((section(".go.buildinfo"))) = "Go buildinf:";'
    for program in filter(None, [compile_program(tmp_path, source=source), shutil.which("gofmt")]):
        assert_refused(run_with(hook_policy(tmp_path, POWM), program, status=None), "a Go program")


@pytest.mark.parametrize("mode", [0o4700, 0o2710])
def test_a_setuid_program_is_refused(tmp_path, mode):
    program = compile_program(tmp_path)
    program.chmod(mode)
    assert_refused(run_with(hook_policy(tmp_path, POWM), program, status=None), "setuid or setgid")


def test_a_setuid_bit_that_the_kernel_ignores_stops_nothing(tmp_path):
    if run("unshare", "-rm", "true", status=None).returncode:
        pytest.skip("this machine allows no mount namespace")
    policy, copy = hook_policy(tmp_path, ADD), tmp_path / "mount/env"
    copy.parent.mkdir()
    script = (
        f'mount -t tmpfs -o "$0" tmpfs {copy.parent}; install -m 4755 /usr/bin/env {copy}; "$@"'
    )
    command = [FIXEDTIME, "run", "--policy", policy, "--", copy, CALLER, "add"]
    mounted = ["unshare", "-rm", "sh", "-ec", script]
    assert_padded(run(*mounted, "nosuid", *command))
    assert_padded(run(*mounted, "suid", "setpriv", "--no-new-privs", *command))
    assert_refused(run(*mounted, "suid", *command, status=None), "setuid or setgid")


def test_deny_write_execute_is_refused(tmp_path):
    command = [FIXEDTIME, "run", "--policy", hook_policy(tmp_path, ADD), "--", CALLER, "add"]
    result = run(HOOKS / "confined", "deny-write-execute", *command, status=None)
    assert_refused(result, "deny-write-execute is in force")


def test_a_bad_command_is_named(tmp_path):
    policy = hook_policy(tmp_path, POWM)
    (tmp_path / "garbage").write_bytes(b"\x7fELF" + os.urandom(8))
    (tmp_path / "garbage").chmod(0o755)
    assert_refused(run_with(policy, status=None), "no command given")
    assert_refused(run_with(policy, "no-such-command", status=None), "no such command")
    assert_refused(run_with(policy, policy, status=None), "not executable")
    assert_refused(run_with(policy, tmp_path / "garbage", status=None), "valid ELF")


@pytest.mark.parametrize(
    ("hook", "scenario", "cause"),
    [
        ("libsubject.so:nothing", "add", "has no symbol"),
        ("libplugin.so:nothing", "dlopen", "has no symbol"),
        ("python:ecdsa:SigningKey.sign", "add", "fixedtime run"),
    ],
)
def test_plain_preloading_aborts_rather_than_run_unprotected(tmp_path, hook, scenario, cause):
    env = preloaded(hook_policy(tmp_path, hook))
    result = run(CALLER, scenario, env=env, status=-signal.SIGABRT)
    assert cause in result.stderr
