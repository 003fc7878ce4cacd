# SPDX-License-Identifier: MIT
"""FIXED_TIME protects every call of a function, or the build fails."""

import os
import signal

import pytest

from compiler.toolchain import HERE, LEVELS, clang, compile_error, pkg_config
from harness.leakcheck import assert_bounded, assert_detected
from harness.support import ROOT, run, write_policy
from leakage.sampling import sample

INCLUDE = f"-I{ROOT}/lib/include"
PROGRAM = """#include <fixedtime.h>
#include <stdio.h>
FIXED_TIME void sign(void) { puts("worked"); fflush(stdout); }
int main(void) { sign(); }
"""


@pytest.fixture
def program(tmp_path):
    (tmp_path / "sign.c").write_text(PROGRAM)
    return tmp_path / "sign.c"


@pytest.mark.parametrize("flags", [*LEVELS, "-O2 -g -flto"])
@pytest.mark.parametrize(("source", "calls"), [("shapes.c", 10), ("shapes.cpp", 5)])
def test_every_way_in_and_out_is_padded(tmp_path, source, calls, flags):
    clang(*flags.split(), "-Wall", "-Wextra", "-Werror", HERE / source, "-o", tmp_path / "shapes")
    assert len(run(tmp_path / "shapes").stdout.split()) == calls


@pytest.mark.parametrize("compiler", ["gcc", "clang", "g++"])
def test_a_build_without_the_plugin_fails(program, compiler):
    errors = run(compiler, INCLUDE, "-c", program, cwd=program.parent, status=1).stderr
    assert "sign.c:3" in errors and "pkg-config --cflags --libs fixedtime-clang" in errors


def test_a_build_in_which_the_plugin_does_not_run_fails(program):
    flags = [flag for flag in pkg_config("--cflags") if "-fpass-plugin" not in flag]
    result = clang(*flags, "-c", program, plugin=False, cwd=program.parent, status=1)
    assert "plugin did not run" in result.stderr


def test_the_interval_comes_from_the_policy_and_the_work_never_runs_without_it(program, tmp_path):
    clang("-O2", program, "-o", tmp_path / "sign")
    env = {"FIXEDTIME_POLICY": write_policy(tmp_path, "[sign]\nbudget = 1ms\n")}
    assert run(tmp_path / "sign", env=env).stdout == "worked\n"
    write_policy(tmp_path, "[other]\nbudget = 1ms\n")
    result = run(tmp_path / "sign", env=env, status=-signal.SIGABRT)
    assert not result.stdout and "FIXED_TIME function sign" in result.stderr


def test_a_call_after_a_longjmp_out_of_the_function_aborts(tmp_path):
    (tmp_path / "jump.c").write_text("""#include <fixedtime.h>
        #include <setjmp.h>
        static jmp_buf back;
        static int jumps;
        static void fail(void) { if (!jumps++) longjmp(back, 1); }
        FIXED_TIME void sign(void) { fail(); }
        int main(void) { setjmp(back); sign(); }""")
    clang("-O2", "jump.c", cwd=tmp_path)
    env = {"FIXEDTIME_POLICY": write_policy(tmp_path, "[sign]\nbudget = 1ms\n")}
    assert "longjmp left" in run(tmp_path / "a.out", env=env, status=-signal.SIGABRT).stderr


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("FIXED_TIME int variable;", "belong on a function"),
        ("FIXED_TIME _Noreturn void f(void) { for (;;); }", "a function that returns"),
        (
            "_Noreturn void longjmp(void *, int); FIXED_TIME void f(void *b) { longjmp(b, 1); }",
            "leave the interval unpadded",
        ),
        (f"FIXED_TIME void {'f' * 64}(void) {{}}", "over 63 bytes"),
    ],
)
def test_what_cannot_be_protected_is_an_error_at_its_line(tmp_path, source, message):
    errors = compile_error(tmp_path, source)
    assert "refused.c:2" in errors and message in errors


def test_make_says_that_it_leaves_the_plugin_out_without_llvm(tmp_path):
    plan = run("make", "-n", "install", "LLVM_CONFIG=false", f"BUILD={tmp_path}", cwd=ROOT).stdout
    assert "install llvm-dev" in plan and "clang-plugin.so" not in plan


@pytest.mark.timing
def test_pure_work_stays_inside_the_interval(tmp_path):
    policy = write_policy(tmp_path, "[marked]\nbudget = 1us\n")
    env = {**os.environ, "FIXEDTIME_POLICY": str(policy)}
    assert_detected("unmarked", *sample("attribute", "plain", 20_000))
    assert_bounded("FIXED_TIME", *sample("attribute", "marked", 200_000, env=env), 5)
