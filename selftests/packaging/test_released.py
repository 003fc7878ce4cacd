# SPDX-License-Identifier: MIT
"""What users built, profiled and stored with a released version works on this one."""

import re
import sys

import pytest

from harness import released
from harness.support import BUILD, ROOT, fixedtime, run, write_policy

# What programs, drop-ins and build scripts name, under the prefix.
STORED_PATHS = """bin/fixedtime lib/libfixedtime.so lib/libfixedtime.so.1 lib/libfixedtime-jni.so
    lib/libfixedtime-preload.so lib/fixedtime/python/fixedtime/startup/sitecustomize.py
    lib/fixedtime/clang-plugin.so lib/pkgconfig/fixedtime.pc lib/pkgconfig/fixedtime-clang.pc
    share/java/fixedtime.jar share/java/fixedtime-agent.jar"""

# Prints the shortest of its calls, through an interval of the policy and one with released options.
PROGRAM = r"""
#include <fixedtime.h>
#include <stdio.h>
#include <time.h>

static void work(void *unused) { }

static long shortest(struct fixed_time_interval *interval)
{
    long least = -1;

    for (int i = 0; i < 300; i++) {
        struct timespec start, end;

        clock_gettime(CLOCK_MONOTONIC, &start);
        if (fixed_time_call(interval, work, NULL))
            return -1;
        clock_gettime(CLOCK_MONOTONIC, &end);
        long ns = (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec;
        least = least < 0 || ns < least ? ns : least;
    }
    return least;
}

int main(void)
{
    struct fixed_time_options options = { .size = sizeof(options), .budget_ns = 50000 };
    struct { struct fixed_time_stats stats; long after; } out =
        { { .size = sizeof(out.stats) }, 7 };
    struct fixed_time_interval *stored, *made;

    if (fixed_time_lookup("work", &stored) || fixed_time_create("made", &options, &made))
        return fputs(fixed_time_error(), stderr), 1;
    printf("%ld ", shortest(stored));
    printf("%ld ", shortest(made));
    fixed_time_get_stats(made, &out.stats);
    printf("%lu %ld\n", out.stats.calls, out.after);
}
"""

each_release = pytest.mark.parametrize("commit", released.COMMITS)


def python(prefix, *arguments):
    return run(sys.executable, *arguments, env={"PYTHONPATH": prefix / "lib/fixedtime/python"})


@each_release
def test_a_program_built_and_a_policy_profiled_then_run_now(tmp_path, commit):
    old, program = released.prefix(commit), tmp_path / "program"
    flags = [f"-I{old}/include", f"-L{old}/lib", "-lfixedtime"]
    run("cc", "-xc", "-", *flags, "-o", program, input=PROGRAM)
    policy = write_policy(tmp_path, "# mine\n[work]\n")
    profile = [old / "bin/fixedtime", "profile", "--policy", policy, "--", program]
    run(*profile, env={"LD_LIBRARY_PATH": old / "lib"})
    written = run(old / "bin/fixedtime", "policy", "check", policy).stdout
    assert set(written.splitlines()) <= set(
        fixedtime("policy", "check", policy).stdout.splitlines()
    )

    number, unit = re.search(r"^budget = ([\d.]+)(\w+)", written, re.MULTILINE).groups()
    budget_ns = float(number) * {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}[unit]
    result = fixedtime(
        "run", "--policy", policy, "--", program, env={"LD_LIBRARY_PATH": BUILD / "lib"}
    )
    stored_ns, made_ns, calls, canary = map(int, result.stdout.split())
    assert stored_ns >= budget_ns and made_ns >= 50_000 and (calls, canary) == (300, 7)


@each_release
def test_every_subcommand_option_and_documented_python_name_is_still_there(commit):
    script = ROOT / "selftests/packaging/describe_command.py"
    then = set(python(released.prefix(commit), script).stdout.splitlines())
    assert {"fixedtime run --check", "fixedtime.judge.judge(ns at 1)"} <= then
    assert sorted(then - set(python(BUILD, script).stdout.splitlines())) == []


@each_release
def test_every_stored_path_and_header_is_still_there(commit):
    headers = [f"include/{path.name}" for path in released.prefix(commit).glob("include/*")]
    assert "include/fixedtime.h" in headers
    assert [path for path in STORED_PATHS.split() + headers if not (BUILD / path).exists()] == []


@each_release
def test_the_baseline_of_the_abi_still_has_every_released_line(commit):
    """test_abi.py holds the headers and the exports to that baseline."""
    then, now = (root / "selftests/packaging/abi.txt" for root in (released.source(commit), ROOT))
    assert set(then.read_text().splitlines()) <= set(now.read_text().splitlines())
