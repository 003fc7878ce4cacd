# SPDX-License-Identifier: MIT
"""The helper leaves its host's descriptors, signals and symbols alone, and trusts no preload."""

import os
import resource
import socket
import subprocess
from pathlib import Path

import pytest

from harness.hooking import (
    BUDGET_NS,
    CALLER,
    HELPER,
    assert_padded,
    hook_policy,
    preloaded,
)
from harness.support import run, write_policy
from hooks.compiling import compile_c

ADD = "libsubject.so:subject_add"
FAKETIME = Path("/usr/lib/x86_64-linux-gnu/faketime/libfaketime.so.1")
YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")

# Every call overruns its budget, which the library warns of. argv[1] says what it does with stderr.
DAEMON = r"""
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>
__attribute__((noipa)) void work(void) { for (volatile int i = 0; i < 20000; i++); }
int main(int argc, char **argv) {
    sigset_t blocked;
    if (!strcmp(argv[1], "closes")) close(2);
    if (strcmp(argv[1], "keeps")) dup2(open("data", O_WRONLY | O_CREAT | O_APPEND, 0600), 2);
    for (int i = 0; i < 300; i++) work();
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    return sigismember(&blocked, SIGPIPE);
}
"""

# Times one call by the system call itself, which no preload can change.
STOPWATCH = r"""
#include <stdio.h>
#include <time.h>
__attribute__((noipa)) void work(void) { __asm__(".nops 16"); }
static long now(void) {
    struct timespec time; long number = 228;
    __asm__ volatile("syscall" : "+a"(number) : "D"(1), "S"(&time) : "rcx", "r11", "memory");
    return time.tv_sec * 1000000000 + time.tv_nsec;
}
int main(void) { long start = now(); work(); printf("%ld\n", now() - start); return 7; }
"""


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    compile_c(folder / "daemon", DAEMON)
    compile_c(folder / "stopwatch", STOPWATCH)
    return folder


def start_daemon(programs, folder, habit, **options):
    policy = write_policy(folder, "[test]\nhook = daemon:work\nbudget = 1us\n")
    return subprocess.run(
        [programs / "daemon", habit], env=preloaded(policy), cwd=folder, timeout=60, **options
    )


def test_the_daemon_is_warned_on_its_own_stderr(programs, tmp_path):
    assert (
        b"fixedtime: " in start_daemon(programs, tmp_path, "keeps", stderr=subprocess.PIPE).stderr
    )


@pytest.mark.parametrize("habit", ["closes", "redirects", "starts without"])
def test_no_warning_lands_in_a_file_that_has_taken_descriptor_2(programs, tmp_path, habit):
    close = (lambda: os.close(2)) if habit == "starts without" else None
    start_daemon(programs, tmp_path, habit, stderr=subprocess.DEVNULL, preexec_fn=close, check=True)
    assert (tmp_path / "data").read_bytes() == b""


@pytest.mark.parametrize("kind", ["pipe", "named pipe", "socket"])
def test_a_warning_that_nobody_reads_raises_no_sigpipe(programs, tmp_path, kind):
    if kind == "pipe":
        reader, writer = os.pipe()
    elif kind == "named pipe":
        os.mkfifo(tmp_path / "pipe")
        reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
        writer = os.open(tmp_path / "pipe", os.O_WRONLY)
    elif "Seccomp:\t0" in Path("/proc/self/status").read_text():
        reader, writer = (end.detach() for end in socket.socketpair())
    else:
        pytest.skip("under a seccomp filter the library does not dare to block the signal")
    os.close(reader)
    with os.fdopen(writer, "w") as stream:
        start_daemon(programs, tmp_path, "keeps", stderr=stream, check=True)


def test_the_helper_holds_no_descriptor(tmp_path):
    if Path("/dev/fixedtime").exists() or (YAMA.exists() and int(YAMA.read_text())):
        pytest.skip("with the module or with Yama it holds one, out of the way")
    command = ["sh", "-c", "ls /proc/$$/fd; (ls /proc/self/fd)"]
    assert run(*command, env=preloaded(hook_policy(tmp_path, ADD))).stdout == run(*command).stdout


def test_a_shell_may_redirect_every_number_below_its_limit(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 512))

    script = 'for n in {3..255}; do eval "exec $n>>out; echo $n >&$n; exec $n>&-"; done; ulimit -n'
    env = preloaded(hook_policy(tmp_path, ADD))
    assert run("bash", "-c", script, env=env, cwd=tmp_path, preexec_fn=limit).stdout == "256\n"
    assert (tmp_path / "out").read_text().split() == [str(n) for n in range(3, 256)]


def test_a_plug_in_keeps_its_own_copy_of_the_helpers_dependencies(tmp_path):
    names = ["ini_parse", "ini_parse_stream", "ZydisDecoderInit", "ZycoreGetVersion"]
    source = "".join(f"int {name}(void) {{ return 1; }}\n" for name in names)
    source += f"int entry(void) {{ return {' + '.join(f'({name}() == 1)' for name in names)}; }}"
    compile_c(tmp_path / "plugin.so", source, "-shared")
    script = f"""import ctypes; print(ctypes.CDLL("{tmp_path}/plugin.so").entry(),
        [name for name in {names} if hasattr(ctypes.CDLL(None), name)])"""
    result = run("/usr/bin/python3", "-Sc", script, env=preloaded(hook_policy(tmp_path, ADD)))
    assert result.stdout == "4 []\n"
    assert run("nm", "-D", "--defined-only", HELPER).stdout == ""


def test_a_library_loaded_later_still_gets_the_programs_arguments(tmp_path):
    source = """#include <stdio.h>
        __attribute__((constructor)) void show(int argc, char **argv) { puts(argv[argc - 1]); }"""
    compile_c(tmp_path / "plugin.so", source, "-shared")
    script = f"import ctypes; ctypes.CDLL('{tmp_path}/plugin.so')"
    env = preloaded(hook_policy(tmp_path, ADD))
    assert run("/usr/bin/python3", "-Sc", script, "last", env=env).stdout == "last\n"


@pytest.mark.parametrize(
    ("compiler", "extra"),
    [
        ("gcc", ""),
        ("gcc", 'const char *__asan_default_options(void) { return "verbosity=0"; }'),
        ("clang", ""),
    ],
)
def test_a_build_with_asan_is_padded_and_keeps_its_exit_status(tmp_path, compiler, extra):
    source = STOPWATCH.replace("noipa", "noinline") + extra
    program = compile_c(tmp_path / "checked", source, "-fsanitize=address", compiler=compiler)
    # Older runtimes cannot place their shadow memory among widely randomised addresses.
    command = ["setarch", "-R", program]
    if run(*command, status=None).returncode != 7:
        pytest.skip("ASan does not run on this machine")
    result = run(*command, env=preloaded(hook_policy(tmp_path, "checked:work")), status=7)
    assert int(result.stdout) >= BUDGET_NS
    assert result.stderr == ""


@pytest.mark.parametrize("faked", ["+1h", "-1h", "+0 x100", "2020-01-01 00:00:00"])
@pytest.mark.parametrize(
    ("wait", "clock"), [("sleep", {}), ("spin", {"FIXEDTIME_CLOCK": "monotonic"})]
)
def test_a_faked_clock_neither_shortens_nor_hangs_the_pad(programs, tmp_path, faked, wait, clock):
    text = f"[test]\nhook = stopwatch:work\nbudget = {BUDGET_NS}ns\nwait = {wait}\n"
    env = preloaded(write_policy(tmp_path, text)) | clock
    env |= {"LD_PRELOAD": f"{FAKETIME}:{HELPER}", "FAKETIME": faked, "FAKETIME_DISABLE_SHM": 1}
    assert FAKETIME.exists()
    assert int(run(programs / "stopwatch", env=env, status=7, timeout=100).stdout) >= BUDGET_NS


@pytest.mark.parametrize("symbol", ["in_an_immediate", "in_a_displacement", "after_a_function"])
def test_bytes_that_only_look_like_an_inward_branch_are_no_reason_to_refuse(tmp_path, symbol):
    policy = hook_policy(tmp_path, ADD, f"libsubject.so:subject_aimed_at_{symbol}")
    assert_padded(run(CALLER, "add", env=preloaded(policy)))


SIGNER = """
long EVP_DigestSign(void) { return 1; } long EVP_DigestSignFinal(void) { return 1; }
long EVP_PKEY_sign(void) { return 1; }
"""


def test_the_signing_preset_takes_a_newer_librarys_call_and_does_without_it(tmp_path):
    """A stand-in for OpenSSL 3.4, which Debian 12 lacks. test_nginx_tls.py hooks the real one."""
    policy = hook_policy(tmp_path, extra="preset = openssl-sign")
    main = """int EVP_PKEY_sign_message_final(void *, void *);
        #define work() EVP_PKEY_sign_message_final(0, &start)"""
    newer = SIGNER + "int EVP_PKEY_sign_message_final(void) { return 1; }"
    library = compile_c(tmp_path / "libcrypto.so.3", newer, "-shared")
    source = STOPWATCH.replace("int main", f"{main}\nint main")
    program = compile_c(tmp_path / "signer", source, library)
    assert int(run(program, env=preloaded(policy), status=7).stdout) >= BUDGET_NS
    assert run("openssl", "version", env=preloaded(policy)).stderr == ""
