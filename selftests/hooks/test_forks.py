# SPDX-License-Identifier: MIT
"""A child that is forked inside a hooked call has pads of its own, and can still end that call."""

import pytest

from bindings.programs import PYTHON, run_hooked, write_files
from harness.hooking import BUDGET_NS, preloaded
from harness.support import run, write_policy
from hooks.compiling import compile_c

# Each letter of the argument is a step, which runs inside the call that the one before has made.
PROGRAM = r"""
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
static jmp_buf way_out;
static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}
static void go(char *steps);
__attribute__((noipa)) void first(char *steps) { go(steps); }
__attribute__((noipa)) void second(char *steps) { go(steps); }
static void timed(void (*function)(char *), char *steps) {
    long start = now();
    function(steps);
    dprintf(1, "%ld\n", now() - start);
}
static void *in_thread(void *steps) { go(steps); return NULL; }
static void split(pid_t child, char *steps) {
    if (child) { wait(NULL); _exit(0); }
    go(steps);
}
static void go(char *steps) {
    pthread_t thread;
    switch (*steps++) {
    case '1': timed(first, steps); break;
    case '2': timed(second, steps); break;
    case 'f': split(fork(), steps); break;
    case 'F': split(_Fork(), steps); break;
    case 't': pthread_create(&thread, NULL, in_thread, steps); pthread_join(thread, NULL); break;
    case 'w': timed(first, ""); timed(first, ""); timed(second, ""); _exit(0);
    case 'c': timed(first, ""); go(steps); break;
    case 's': usleep(1200000); go(steps); break;
    case 'j': longjmp(way_out, 1);
    case 'e': if (!fork()) exit(0); wait(NULL); dprintf(1, "%ld\n", now()); break;
    }
}
int main(int count, char **words) {
    static long start;
    start = now();
    if (setjmp(way_out)) dprintf(1, "%ld\n", now() - start);
    else if (count > 2) dprintf(1, "%ld\n", start), first(words[1]);
    else go(words[1]);
}
"""

POOL = """
    import multiprocessing, time
    from concurrent.futures import ProcessPoolExecutor

    def login(starts_worker=False):
        if starts_worker:
            pool.submit(int).result()

    def job():
        start = time.monotonic_ns()
        login()
        return time.monotonic_ns() - start

    pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
    login(True)
    print(min(pool.submit(job).result() for _ in range(3)))
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("forks") / "forker", PROGRAM)


def times(folder, program, *words, until="return", budget_ns=BUDGET_NS):
    settings = f"until = {until}\nbudget = {budget_ns}ns\nwait = sleep\nrise = no\n"
    text = "".join(f"[{name}]\nhook = forker:{name}\n{settings}" for name in ("first", "second"))
    result = run(program, *words, env=preloaded(write_policy(folder, text)))
    return [*map(int, result.stdout.split())]


@pytest.mark.parametrize("until", ["return", "reply"])
@pytest.mark.parametrize("steps", ["1fw", "12fw", "1f2fw", "1Fw", "1tfw"])
def test_a_worker_pads_each_of_its_own_calls(tmp_path, program, steps, until):
    spans = times(tmp_path, program, steps, until=until)
    assert len(spans) == 3
    assert min(spans) >= BUDGET_NS


@pytest.mark.parametrize(
    ("steps", "count"), [("1f", 1), ("1fc", 2), ("1f2f", 2), ("1fj", 1), ("1Fc", 2)]
)
def test_a_child_that_leaves_its_parents_call_is_padded_too(tmp_path, program, steps, count):
    spans = times(tmp_path, program, steps)
    assert len(spans) == count
    assert min(spans) >= BUDGET_NS


def test_a_worker_outlives_its_parents_budget_unharmed(tmp_path, program):
    own, inherited = times(tmp_path, program, "1fsc")
    assert BUDGET_NS <= own < inherited


@pytest.mark.parametrize("until", ["return", "reply"])
def test_a_helper_that_exits_does_not_make_its_parent_wait_for_a_pad(tmp_path, program, until):
    start, reaped = times(tmp_path, program, "e", "timed", until=until, budget_ns=500_000_000)
    assert reaped - start < 500_000_000


@pytest.mark.parametrize("until", ["return", "reply"])
def test_a_process_pools_worker_pads_its_calls(tmp_path, until):
    write_files(tmp_path, main=POOL)
    result = run_hooked(tmp_path, "python:main:login", PYTHON, "main.py", extra=f"until = {until}")
    assert int(result.stdout) >= BUDGET_NS
