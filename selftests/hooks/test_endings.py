# SPDX-License-Identifier: MIT
"""A process that ends inside a hooked call ends at its deadline, and the call's child at once."""

import resource
import time

import pytest

from harness.hooking import preloaded
from harness.support import run, write_policy

PROGRAM = r"""
#include <cassert>
#include <cstdio>
#include <ctime>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
static void say_time() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    dprintf(1, "%ld\n", now.tv_sec * 1000000000 + now.tv_nsec);
}
extern "C" __attribute__((noipa)) void work(char **words) {
    pid_t child;
    switch (words[1][0]) {
    case 'e': _exit(3);
    case 'a': assert(!words);
    case 't': throw 1;
    case 'r': execl("/bin/false", "false", NULL); break;
    case 'f': if (!fork()) _exit(0); break;
    case 'v': if (!vfork()) _exit(0); break;
    case 's': posix_spawn(&child, "/no/such/program", NULL, NULL, words, NULL); break;
    }
    wait(NULL);
    say_time();
}
int main(int, char **words) { say_time(); work(words); say_time(); }
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("endings") / "ending"
    run("c++", "-x", "c++", "-", "-o", path, input=PROGRAM)
    return path


def times(folder, program, way, budget, status):
    policy = write_policy(folder, f"[a]\nhook = ending:work\nwait = sleep\nbudget = {budget}\n")
    options = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0))}
    result = run(program, way, env=preloaded(policy), status=status, **options)
    return [*map(int, result.stdout.split()), time.monotonic_ns()]


@pytest.mark.parametrize(
    ("way", "status"), [("exit", 3), ("assert", -6), ("throw", -6), ("replace", 1)]
)
def test_the_end_of_the_process_waits_for_the_deadline(tmp_path, program, way, status):
    start, end = times(tmp_path, program, way, "200ms", status)
    assert end - start >= 200e6


@pytest.mark.parametrize("way", ["fork", "vfork", "spawn"])
def test_a_child_of_the_call_ends_at_once_and_leaves_the_pad_to_its_parent(tmp_path, program, way):
    start, worked, returned, _ = times(tmp_path, program, way, "1s", 0)
    assert worked - start < 1e9 <= returned - start
