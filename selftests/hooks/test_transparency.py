# SPDX-License-Identifier: MIT
"""Real programs' own test suites, as Debian packages them, give the same results under hooks."""

import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.support import run, write_policy

pytestmark = pytest.mark.slow

PYTHON = "/usr/bin/python3"
GLIB = Path("/usr/libexec/installed-tests/glib")
BUDGET_NS = 2_000_000

TIMED = """
import ctypes, os, time, zlib
glib = ctypes.CDLL("libglib-2.0.so.0")
for call in {calls}:
    start = time.monotonic_ns()
    call()
    print(time.monotonic_ns() - start)
"""


def protected(prefix, folder, hooks, calls):
    """The words that go before a command, once `calls` have shown each hook to be live."""
    lines = "".join(f"hook = {hook}\n" for hook in hooks)
    policy = write_policy(folder, f"[test]\n{lines}budget = {BUDGET_NS}ns\n")
    words = [prefix / "bin/fixedtime", "run", "--policy", policy, "--"]
    times = run(*words, PYTHON, "-c", TIMED.format(calls=calls)).stdout.split()
    assert [int(ns) >= BUDGET_NS for ns in times] == [True] * len(hooks)
    return words


def assert_same(plain, hooked):
    print(dict(Counter(plain.values())))
    assert "passed" in plain.values()
    assert hooked == plain


def cpython_results(folder, suite, *words):
    report = folder / "report.xml"
    report.unlink(missing_ok=True)
    command = [PYTHON, "-m", "test", "-W", "--junit-xml", report, suite]
    print(run(*words, *command, cwd=folder, status=None, timeout=1200).stdout[-20000:])
    return {
        case.get("name"): next(
            (kind for kind in ("skipped", "failure", "error") if case.find(kind) is not None),
            "passed",
        )
        for case in ElementTree.parse(report).iter("testcase")
    }


@pytest.mark.parametrize("suite", ["test_subprocess", "test_signal", "test_os"])
def test_cpython_passes_the_same_tests(public_prefix, public, suite):
    if run(PYTHON, "-c", f"import test.{suite}", status=None).returncode:
        pytest.skip("CPython's tests are missing; install libpython3.N-testsuite")
    hooks = ["libz.so.1:crc32", "libc.so.6:getcwd", "python:posixpath:expandvars"]
    calls = "lambda: zlib.crc32(b'a'), os.getcwd, lambda: os.path.expandvars('')"
    words = protected(public_prefix, public, hooks, calls)
    assert_same(cpython_results(public, suite), cpython_results(public, suite, *words))


def glib_results(folder, suite, *words):
    result = run(*words, GLIB / suite, "--tap", "-k", cwd=folder, status=None, timeout=600)
    rows = re.findall(r"^(ok|not ok) \d+ (\S+)( # SKIP)?", result.stdout, re.M)
    outcomes = {
        name: "skipped" if skip else "passed" if word == "ok" else "failure"
        for word, name, skip in rows
    }
    return outcomes | {"the program": f"exit {result.returncode}"}


@pytest.mark.parametrize(
    "suite",
    [
        "environment",
        "gsubprocess",
        "mainloop",
        "spawn-singlethread",
        "spawn-multithreaded",
        "unix",
    ],
)
def test_glib_passes_the_same_tests(public_prefix, public, suite):
    if not (GLIB / suite).exists():
        pytest.skip("GLib's tests are missing; install libglib2.0-tests")
    hooks = ["libglib-2.0.so.0:g_get_current_dir", "libglib-2.0.so.0:g_main_context_new"]
    words = protected(
        public_prefix, public, hooks, "glib.g_get_current_dir, glib.g_main_context_new"
    )
    assert_same(glib_results(public, suite), glib_results(public, suite, *words))
