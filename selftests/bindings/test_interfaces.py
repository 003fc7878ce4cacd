# SPDX-License-Identifier: MIT
"""The C, C++, Python and Java interfaces pad every way out, and report their failures."""

import errno
import re
import signal

import pytest

from bindings.programs import (
    CLASS_PATH,
    HERE,
    JAR,
    JAVA,
    PYTHON,
    WITH_BINDING,
    rows_of,
    write_files,
)
from harness.hooking import BUDGET_NS
from harness.support import BUILD, PROGRAMS, ROOT, run, write_policy

TOKEN = ROOT / "examples/token"
EXAMPLES = {
    "c": [BUILD / "examples/token-c"],
    "cpp": [BUILD / "examples/token-cpp"],
    "python": [PYTHON, TOKEN / "decorator.py"],
    "java": [*JAVA, "-cp", f"{JAR}:{BUILD}/examples/token.jar", "Token"],
}


@pytest.mark.parametrize("language", EXAMPLES)
def test_an_example_answers_with_its_policy_and_never_without(tmp_path, language):
    command = [*EXAMPLES[language], "open sesame", "open barley"]
    env = {**WITH_BINDING, "FIXEDTIME_POLICY": write_policy(tmp_path, "[other]\nbudget = 1ms\n")}
    result = run(*command, env=env, status=None)
    assert result.returncode in (1, 2, -signal.SIGABRT) and not result.stdout
    assert "has no section [token]" in result.stderr

    write_policy(tmp_path, (TOKEN / "token.ini").read_text())
    assert run(*command, env=env).stdout == "valid\ninvalid\n"


def test_scopes_and_guards_pad_every_way_out():
    assert "would take over an hour" in run(PROGRAMS / "bindings-exits").stdout


@pytest.mark.parametrize("compiler", ["gcc -std=c99", "clang -std=c11", "clang++ -xc++"])
def test_the_scope_macro_builds_without_a_warning_and_refuses_a_varying_name(compiler):
    def build(name, status):
        source = (
            f"#include <fixedtime.h>\nvoid f(char *s) {{ FIXED_TIME_SCOPE({name}); *s = 0; }}\n"
        )
        flags = "-Wall -Wextra -Wpedantic -Werror -fsyntax-only"
        language = [] if "-x" in compiler else ["-xc"]
        command = [*compiler.split(), *language, *flags.split(), f"-I{BUILD}/include", "-"]
        run(*command, input=source, status=status)

    build('"name"', 0)
    build("s", 1)


def test_java_pads_exceptions_and_reports_misuse():
    lines = run(*JAVA, "-Xcheck:jni", "-cp", CLASS_PATH, "Binding").stdout.splitlines()
    patterns = [
        "padded true",
        ".*close an interval on the thread that opened it",
        f'{errno.EEXIST} an interval "test" exists',
        f"{errno.EINVAL} .*set stalls = absorb",
        rf"{errno.ENOTSUP} \[high\] requires exclusive",
        f"{errno.EOVERFLOW} ",
        "calls 2, refusals 1",
    ]
    assert all(re.match(*pair) for pair in zip(patterns, lines, strict=True)), lines


def test_the_pom_has_the_projects_version():
    version = (ROOT / "VERSION").read_text().strip()
    assert f"<version>{version}</version>" in (ROOT / "lib/java/pom.xml").read_text()


def python(folder, source):
    opening = f"""
        import asyncio, errno, signal, sys, threading, time
        import fixedtime
        from pytest import raises
        from timer import padded
        interval = fixedtime.Interval("test", budget_ns={BUDGET_NS}, per_unit_ns=1000, wait="sleep")
    """
    write_files(folder, main=opening + source)
    run(PYTHON, folder / "main.py", env=WITH_BINDING)


def test_python_pads_returns_exceptions_and_signals(tmp_path):
    python(
        tmp_path,
        f"""
        @fixedtime.protect("test")
        def parse(text, *, base=10):
            "Its docstring."
            return int(text, base)
        assert padded(parse, "11", base=2) == 3 and parse.__doc__ == "Its docstring."
        assert isinstance(padded(parse, "x"), ValueError)

        def interrupted():
            with interval:
                signal.setitimer(signal.ITIMER_REAL, 0.001)
            time.sleep(60)
        signal.signal(signal.SIGALRM, lambda *_: int("x"))
        assert isinstance(padded(interrupted), ValueError)

        start = time.monotonic_ns()
        with interval.scaled(10_000), interval:
            pass
        assert time.monotonic_ns() - start >= {BUDGET_NS} + 10_000_000
        assert interval.stats().calls == 5 and interval.stats().level in ("padding", "isolation")
        assert sys.getswitchinterval() == 0.005
        """,
    )


def test_python_refuses_what_it_cannot_protect(tmp_path):
    python(
        tmp_path,
        """
        def numbers(): yield
        async def stream(): yield
        async def task():
            with interval:
                await asyncio.sleep(0)
        async def two_tasks():
            await asyncio.gather(task(), task())
        raises(TypeError, interval, numbers).match("generator or coroutine")
        raises(TypeError, interval, stream).match("generator or coroutine")
        raises(TypeError, fixedtime.protect, numbers).match("needs the name")
        raises(RuntimeError, asyncio.run, two_tasks()).match("suspended inside an interval")
        raises(ValueError, fixedtime.Interval, "a", budget_ns=1, wait="nap").match("spin or sleep")
        raises(ValueError, fixedtime.Interval, "a", require="isolation").match("no budget_ns")
        both = dict(budget_ns=1, wait="sleep", stalls="credit")
        raises(fixedtime.Error, fixedtime.Interval, "a", **both).match("set stalls = absorb")
        raises(OverflowError, interval.scaled, -1)
        too_long = interval.scaled(2**63)(sys.exit)
        assert raises(fixedtime.Error, too_long, 9).value.errno == errno.EOVERFLOW
        assert raises(fixedtime.Error, interval.__exit__).value.errno == errno.EINVAL
        padded(interval(lambda: None))
        assert sys.getswitchinterval() == 0.005
        """,
    )


def test_python_threads_share_an_interval_and_none_starves(tmp_path):
    python(
        tmp_path,
        """
        short = fixedtime.Interval("short", budget_ns=100_000)(lambda: None)
        done = []
        def other():
            for _ in range(20):
                time.sleep(0.001)
            done.append(padded(interval(lambda: None)))
        threads = [threading.Thread(target=other) for _ in range(3)]
        for thread in threads:
            thread.start()
        deadline = time.monotonic() + 60
        while len(done) < 3:
            short()
            assert time.monotonic() < deadline
        assert sys.getswitchinterval() == 0.005
        """,
    )


@pytest.mark.guest
def test_python_hears_of_work_that_blocked_and_not_of_a_pad_that_slept():
    script = """
        printf '[s]\\nbudget = 300ms\\nwait = sleep\\nblocking = refuse\\n' >/tmp/p.ini
        FIXEDTIME_POLICY=/tmp/p.ini PYTHONPATH=build/lib/fixedtime/python python3 -c "$0"
    """
    source = """if True:
        import time, fixedtime
        @fixedtime.protect("s")
        def call(work):
            return work(0.001)
        for work in float, time.sleep, float:
            start = time.monotonic()
            try:
                print(call(work))
            except fixedtime.Error as error:
                print(error.errno)
            assert time.monotonic() - start >= 0.3
    """
    output = run(ROOT / "scripts/vm", "--", "sh", "-c", script, source, timeout=300).stdout
    assert output.split() == ["0.001", str(errno.EDEADLK), "0.001"]


@pytest.mark.parametrize(
    ("mode", "hidden"), [("released", False), ("held", False), ("binding", True)]
)
def test_no_other_python_thread_runs_before_the_deadline(mode, hidden):
    """The first two are controls: a pad that releases the GIL, and one that merely holds it."""
    _, ns = rows_of(PYTHON, HERE / "watch_gil.py", mode, 30, env=WITH_BINDING, processes=1)
    assert (ns.min() >= 25_000_000) == hidden


def test_importing_the_package_loads_nothing_else():
    source = "import sys; old = set(sys.modules); import fixedtime; print(set(sys.modules) - old)"
    assert run(PYTHON, "-c", source, env=WITH_BINDING).stdout == "{'fixedtime'}\n"
