# SPDX-License-Identifier: MIT
"""Protection follows every start of a program, or the program that it is meant for stops."""

import os
import shutil
import signal

import pytest

from harness.hooking import (
    CALLER,
    HELPER,
    HOOKS,
    ROUNDS,
    SUBJECT,
    assert_padded,
    build_id,
    hook_policy,
    preloaded,
)
from harness.support import fixedtime, run
from hooks.compiling import compile_c

ADD = "libsubject.so:subject_add"
WAYS = ["execve", "execl", "fexecve", "execveat", "syscall", "posix_spawn"]
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="changing the user needs root")


@pytest.fixture(scope="module")
def static(tmp_path_factory):
    """Static programs: "named" has the hooked function, and so had "stripped"."""
    folder = tmp_path_factory.mktemp("static")
    main = '#include <unistd.h>\nint main(void) { return write(1, "ran\\n", 4) != 4; }\n'
    compile_c(folder / "unrelated", main, "-static")
    compile_c(folder / "named", main + "void subject_add(void) {}", "-static", "-Wl,--build-id")
    run("strip", "-o", folder / "stripped", folder / "named")
    return folder


def shell(folder, script, *hooks, **options):
    policy = hook_policy(folder, *(hooks or [ADD]))
    return run("sh", "-c", script, env=preloaded(policy) | options.pop("env", {}), **options)


@pytest.mark.parametrize(
    "scenario", [*(f"by_{way}" for way in WAYS), "by_system", "with_many_variables"]
)
def test_a_program_started_with_no_environment_is_padded(tmp_path, scenario):
    other = HOOKS / "caller-no-pie"
    assert_padded(shell(tmp_path, f"exec {CALLER} {scenario}", env={"NEXT": other}))


@pytest.mark.parametrize(
    "script",
    [
        "LD_PRELOAD=libm.so.6 {caller} add",
        "unset FIXEDTIME_POLICY; {caller} add",
        "FIXEDTIME_POLICY= LD_PRELOAD= {caller} add",
        "env -i sh -c 'env -i /lib64/ld-linux-x86-64.so.2 {caller} add'",
        "busybox env -u FIXEDTIME_NOTHING {caller} add",
    ],
)
def test_an_overwritten_variable_is_put_back(tmp_path, script):
    assert_padded(shell(tmp_path, script.format(caller=CALLER)))


def test_relative_paths_outlive_a_change_of_folder(tmp_path):
    (tmp_path / "policies").mkdir()
    (tmp_path / "copy.so").symlink_to(SUBJECT)
    hook_policy(tmp_path / "policies", "./copy.so:subject_add")
    env = {
        "FIXEDTIME_POLICY": "policies/policy.ini",
        "LD_PRELOAD": os.path.relpath(HELPER, tmp_path),
    }
    assert_padded(run("env", "-C", "/usr/bin", CALLER, "add", env=env, cwd=tmp_path))


@pytest.mark.parametrize("given", [[], ["A=1", "LD_PRELOAD=libm.so.6", "B=2"]])
def test_a_program_sees_only_the_environment_that_it_was_given(tmp_path, given):
    result = run("env", "-i", *given, "/usr/bin/env", env=preloaded(hook_policy(tmp_path, ADD)))
    assert result.stdout.split() == given


def test_a_child_may_be_given_a_policy_of_its_own(tmp_path):
    (tmp_path / "inner").mkdir()
    inner = hook_policy(tmp_path / "inner", ADD)
    script = f"env -i FIXEDTIME_POLICY={inner} env -i {CALLER} add"
    assert_padded(shell(tmp_path, script, "libsubject.so:subject_tiny"))


def test_a_go_launcher_keeps_the_variables_since_its_exec_is_not_seen(tmp_path):
    source = r"""__asm__(".pushsection .note.go.buildid, \"a\"; .p2align 2; .long 4, 0, 4;"
            ".ascii \"Go\\0\\0\"; .popsection");
        int main(int argc, char **argv, char **envp) {
            __asm__ volatile("syscall" : : "a"(59), "D"(argv[1]), "S"(argv + 1), "d"(envp));
        }"""
    launcher = compile_c(tmp_path / "launcher", source)
    assert_padded(shell(tmp_path, f"env -i {launcher} {CALLER} add"))
    result = shell(tmp_path, f"exec {launcher}", "launcher:main", status=-signal.SIGABRT)
    assert "is a Go program" in result.stderr


def test_a_program_that_an_upgrade_has_unlinked_restarts_padded(tmp_path):
    program = shutil.copy(CALLER, tmp_path / "server")
    script = f"exec 7<{program}; rm {program}; exec /proc/self/fd/7 own"
    assert_padded(shell(tmp_path, script, "server:own_function", env={"LD_LIBRARY_PATH": HOOKS}))


def test_a_failed_exec_keeps_its_error(tmp_path):
    (tmp_path / "text").write_text("words")
    (tmp_path / "text").chmod(0o755)
    for name, error in [("text", "ENOEXEC"), ("missing", "ENOENT"), ("policy.ini", "EACCES")]:
        result = shell(tmp_path, f"{CALLER} by_execve", env={"NEXT": tmp_path / name})
        assert (result.stdout, result.stderr) == (f"not started: {error}\n", "")


@pytest.mark.parametrize("way", WAYS)
def test_a_static_program_with_the_hooked_function_is_not_started(tmp_path, static, way):
    result = shell(tmp_path, f"{CALLER} by_{way}", env={"NEXT": static / "named"})
    assert result.stdout == "not started: EPERM\n"
    assert f"{static}/named is statically linked" in result.stderr


@pytest.mark.parametrize("hook", ["stripped:main", "{path}:main", "{build}+0x1000"])
def test_a_stripped_static_program_is_known_by_its_name_or_build(tmp_path, static, hook):
    program = static / "stripped"
    script = tmp_path / "script"
    script.write_text(f"#! {program} word\n")
    script.chmod(0o755)
    hook = hook.format(path=program, build=build_id(program))
    result = shell(tmp_path, f"{script}; echo went on", hook)
    assert result.stdout == "went on\n"
    assert "statically linked" in result.stderr


@pytest.mark.parametrize("wrapper", ["env -C /", "timeout -s kill 9", "flock . sh -c"])
def test_the_command_behind_any_wrapper_must_be_protectable(tmp_path, static, wrapper):
    policy = hook_policy(tmp_path, "libgmp.so.10:__gmpz_powm")
    command = ["run", "--policy", policy, "--", *wrapper.split(), static / "stripped"]
    result = fixedtime(*command, cwd=tmp_path, status=2)
    assert result.stdout == ""
    assert "stripped is statically linked" in result.stderr


def test_an_unrelated_static_child_of_the_protected_program_runs_in_silence(tmp_path, static):
    result = shell(tmp_path, f"{CALLER} by_posix_spawn", env={"NEXT": static / "unrelated"})
    assert (result.stdout, result.stderr) == ("ran\n", "")


def test_a_start_scripts_static_tool_runs_with_a_warning_until_it_is_allowed(tmp_path, static):
    result = shell(tmp_path, f"{static}/unrelated; true")
    assert result.stdout == "ran\n"
    assert "unrelated runs unprotected" in result.stderr
    allowed = {"FIXEDTIME_UNPROTECTED": "unrelated:named"}
    result = shell(tmp_path, f"env -i {static}/unrelated; {static}/named", env=allowed)
    assert (result.stdout, result.stderr) == ("ran\nran\n", "")


def test_under_deny_write_execute_only_the_hooked_program_stops(tmp_path):
    script = f"{HOOKS}/confined deny-write-execute /bin/sh -c 'echo ran; exec {CALLER} add'"
    result = shell(tmp_path, f"exec {script}", status=-signal.SIGABRT)
    assert result.stdout == "ran\n"
    assert "deny-write-execute is in force" in result.stderr


def test_an_exec_trips_no_filter_that_allows_the_documented_calls(tmp_path):
    loader = (
        "execve brk mmap mprotect munmap access openat read pread64 fstat newfstatat close "
        "arch_prctl set_tid_address set_robust_list rseq write exit_group"
    )
    ours = (
        "clock_gettime clock_nanosleep fcntl ftruncate futex getcwd geteuid getrandom ioctl "
        "getrusage madvise memfd_create prctl prlimit64 readlink shmat shmctl shmget"
    )
    calls = ",".join([*loader.split(), *ours.split(), *["getxattr"] * bool(os.getuid())])
    command = [HOOKS / "confined", calls, CALLER, "by_execve"]
    assert_padded(fixedtime("run", "--policy", hook_policy(tmp_path, ADD), "--", *command))


def as_nobody(prefix, policy, script, **options):
    env = {"LD_PRELOAD": prefix / "lib" / HELPER.name, "FIXEDTIME_POLICY": policy}
    return run(*NOBODY, "--reset-env", "sh", "-c", script, env=env, **options)


@needs_root
def test_a_change_of_user_keeps_the_hooks(public_prefix, public):
    assert_padded(
        as_nobody(public_prefix, hook_policy(public, ADD), f"{public_prefix}/bin/caller add")
    )


@needs_root
@pytest.mark.parametrize("damage", ["chmod 600", "chown 65533", "rm"])
def test_a_user_who_cannot_use_the_policy_runs_all_but_the_hooked_program(
    public_prefix, public, damage
):
    policy = hook_policy(public, ADD)
    script = f"/bin/echo ran; exec env -i {public_prefix}/bin/caller add"
    env = preloaded(policy) | {"LD_PRELOAD": public_prefix / "lib" / HELPER.name}
    command = ["sh", "-c", f'{damage} {policy}; exec "$@"', "-", *NOBODY, "sh", "-c", script]
    result = run(*command, env=env, status=-signal.SIGABRT)
    assert result.stdout == "ran\n"
    assert result.stderr.startswith(f"fixedtime: {policy}: ")


@needs_root
@pytest.mark.parametrize("grant", ["chmod u+s", "chmod g+s", "setcap cap_net_bind_service=p"])
def test_a_privileged_program_stops_only_if_it_is_the_hooked_one(public_prefix, public, grant):
    if os.statvfs(public).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary folder is mounted nosuid")
    for program in (CALLER, "/usr/bin/env"):
        if run(*grant.split(), shutil.copy(program, public), status=None).returncode:
            pytest.skip(f'"{grant}" is not allowed here')
    script = f"cd {public}; ./caller add; ./env {public_prefix}/bin/caller add; ./env echo ran"
    result = as_nobody(public_prefix, hook_policy(public, ADD), script)
    assert result.stdout == "ran\n"
    assert result.stderr.count("FIXEDTIME_UNPROTECTED") == 3


@needs_root
def test_a_user_who_cannot_read_the_helper_runs_all_but_the_hooked_program(public_prefix, public):
    (public / "lib").mkdir(0o700)
    for name in (HELPER.name, "libfixedtime.so.1"):
        shutil.copy(public_prefix / "lib" / name, public / "lib")
    nobody = " ".join(NOBODY)
    caller = f"{public_prefix}/bin/caller add"
    (public / "start").write_text(f"#!/bin/sh\n{caller}")
    (public / "start").chmod(0o755)
    commands = [
        caller,
        f"sh -c 'cd /; {caller}'",
        "env caller add",
        "./start",
        "sh start",
        "echo ran",
    ]
    env = {"LD_PRELOAD": public / "lib" / HELPER.name, "PATH": f"{public_prefix}/bin:/usr/bin"}
    script = "; ".join(f"{nobody} {command}" for command in commands)
    result = shell(public, script, env=env, cwd=public)
    assert result.stdout == "ran\n"
    assert "caller cannot read the helper" in result.stderr
    assert "ld.so" not in result.stderr


@needs_root
def test_root_tries_no_hook_in_another_users_file(public_prefix, public):
    """A dry run executes IFUNC resolvers. The launcher would have given up root first."""
    source = f"""#include <fcntl.h>
        static void *pick(void) {{ creat("{public}/mark", 0600); return pick; }}
        void chosen(void) __attribute__((ifunc("pick")));
        int main(void) {{ chosen(); }}"""
    program = compile_c(public / "server", source, "-Wl,-z,now")
    check = [
        "run",
        "--check",
        "--policy",
        hook_policy(public, "server:main"),
        "--",
        *NOBODY,
        program,
    ]
    for owner, is_tried in [(65534, False), (0, True)]:
        os.chown(program, owner, 0)
        fixedtime(*check)
        assert (public / "mark").exists() == is_tried


@pytest.mark.parametrize(
    ("name", "link"),
    [
        ("libsubject.so.3", None),
        ("libsubject-0a1b2c3d.so.3", None),
        ("/opt/old/libsubject.so", None),
        ("libalias.so", "libsubject.so"),
    ],
)
def test_a_library_is_hooked_under_its_other_names(tmp_path, name, link):
    shutil.copy(SUBJECT, tmp_path)
    if link:
        (tmp_path / name).symlink_to(link)
    env = {"LD_LIBRARY_PATH": tmp_path}
    assert_padded(shell(tmp_path, f"{CALLER} add", f"{name}:subject_add", env=env))


def test_two_versions_of_a_library_may_have_a_section_each(tmp_path):
    other = "[other]\nhook = libsubject.so.3:subject_add\nbudget = 1s"
    assert_padded(run(CALLER, "add", env=preloaded(hook_policy(tmp_path, ADD, extra=other))))


def test_a_link_that_the_helper_would_not_know_fails_the_check(tmp_path):
    (tmp_path / "libalias.so").symlink_to(HOOKS / "libplugin.so")
    command = ["run", "--policy", hook_policy(tmp_path, "libalias.so:subject_add"), "--", CALLER]
    result = fixedtime(*command, "dlopen", env={"LD_LIBRARY_PATH": tmp_path}, status=2)
    assert "name the file behind a link" in result.stderr


@pytest.mark.parametrize("flags", [[], ["-Wl,-z,norelro"], ["-Wl,-init,early"]])
@pytest.mark.parametrize("order", ["{helper}:{rival}", "{rival}:{helper}"])
def test_another_initfirst_library_does_not_get_ahead_of_the_hooks(tmp_path, flags, order):
    mark = "" if "-Wl,-init,early" in flags else "__attribute__((constructor))"
    source = f"long subject_add(long, long); {mark} void early(void) {{ subject_add(1, 2); }}"
    rival = compile_c(tmp_path / "rival.so", source, "-shared", "-Wl,-z,initfirst", *flags)
    env = preloaded(hook_policy(tmp_path, ADD))
    env["LD_PRELOAD"] = order.format(helper=HELPER, rival=rival)
    assert_padded(run(CALLER, "add", env=env), calls=1 + ROUNDS)


def test_an_initfirst_library_that_cannot_be_held_back_is_refused(tmp_path):
    flags = ["-shared", "-nostartfiles", "-Wl,-z,initfirst"]
    rival = compile_c(tmp_path / "rival.so", "__attribute__((constructor)) void f(void) {}", *flags)
    env = preloaded(hook_policy(tmp_path, ADD)) | {"LD_PRELOAD": f"{HELPER}:{rival}"}
    result = run(CALLER, "add", env=env, status=-signal.SIGABRT)
    assert "rival.so has started before the helper" in result.stderr
