# SPDX-License-Identifier: MIT
"""The deferred pad in Python: tickets, and coroutines under the decorator or a hook."""

import json
import re
import signal

import pytest

from bindings.programs import (
    PYTHON,
    WITH_BINDING,
    assert_refused,
    other_pythons,
    run_hooked,
    write_files,
)
from fixedtime import policy as policies
from fixedtime.units import parse_time
from harness.hooking import BUDGET_NS
from harness.support import FIXEDTIME, fixedtime, run, write_policy

OPENING = f"""
        import asyncio, functools, inspect, os, signal, subprocess, sys, threading, time
        BUDGET_NS = {BUDGET_NS}

        async def held(awaitable):
            start = time.monotonic_ns()
            try:
                result = await awaitable
            except (ValueError, asyncio.CancelledError, asyncio.TimeoutError) as error:
                result = type(error)
            assert time.monotonic_ns() - start >= BUDGET_NS, "not held"
            return result
"""
WITH_INTERVAL = """
        import fixedtime
        from pytest import raises
        interval = fixedtime.Interval("test", budget_ns=BUDGET_NS, per_unit_ns=1000)
"""

# Every way for a call to end. `protect` is the decorator, or nothing under a hook.
ENDINGS = """
        @protect
        async def login(text, *, delay=0):
            "Its docstring."
            await asyncio.sleep(delay)
            return asyncio.current_task().cancel() if text == "cancel" else int(text)

        async def cancelled_again_and_again():
            task = asyncio.ensure_future(login("1", delay=60))
            await asyncio.sleep(0)
            while task.cancel():
                await asyncio.sleep(0.001)
            await task

        async def main():
            assert await held(login("7")) == 7
            assert await held(login("x")) is ValueError
            assert await held(cancelled_again_and_again()) is asyncio.CancelledError
            assert await held(asyncio.ensure_future(login("cancel"))) is asyncio.CancelledError
            late = asyncio.wait_for(login("1", delay=60), 0.002)
            assert await held(late) is asyncio.TimeoutError
            assert await asyncio.gather(*(held(login(n)) for n in range(50))) == list(range(50))

        assert inspect.iscoroutinefunction(login) and login.__doc__ == "Its docstring."
        assert str(inspect.signature(login)) == "(text, *, delay=0)"
        descriptors = len(os.listdir("/proc/self/fd"))
        for _ in range(2):
            asyncio.run(main())
        __import__("gc").collect()
        assert len(os.listdir("/proc/self/fd")) == descriptors
"""


def python(folder, source):
    write_files(folder, main=OPENING + WITH_INTERVAL + source)
    errors = run(PYTHON, "-W", "error", folder / "main.py", env=WITH_BINDING).stderr
    assert all(re.search("missed its deadline|has risen", line) for line in errors.splitlines())


def hooked(folder, source, hook="python:main:login", interpreter=PYTHON, **options):
    write_files(folder, main=OPENING + source)
    return run_hooked(folder, hook, interpreter, "main.py", **options)


def test_the_decorator_holds_results_exceptions_and_cancellations(tmp_path):
    check = "        assert interval.stats().calls == 110\n"
    python(tmp_path, "        protect = interval" + ENDINGS + check)


def test_a_hook_holds_them_too(tmp_path):
    hooked(tmp_path, "        protect = lambda function: function" + ENDINGS)


@pytest.mark.slow
@pytest.mark.parametrize("version", [each for each in sorted(other_pythons()) if each >= (3, 9)])
def test_a_hook_holds_them_in_other_versions(tmp_path, version):
    source = "        protect = lambda function: function" + ENDINGS
    hooked(tmp_path, source, interpreter=other_pythons()[version])


def test_the_loop_serves_others_during_the_pad(tmp_path):
    """A pad that blocked the loop would last an hour."""
    python(
        tmp_path,
        """
        @fixedtime.Interval("long", budget_ns=3600 * 10**9)
        async def login(): done.append(1)

        async def main():
            task = asyncio.ensure_future(login())
            await asyncio.sleep(0.01)
            assert done and not task.done()
            os._exit(0)

        done = []
        asyncio.run(main())
        sys.exit(1)
        """,
    )


@pytest.mark.parametrize("canceller", ["in_the_work", "in_the_pad", "by_a_group"])
def test_anyio_cannot_make_the_loop_spin_through_a_pad(tmp_path, canceller):
    """Its scopes cancel a task again at every turn of the loop, so the turns are counted."""
    python(
        tmp_path,
        f"""
        import anyio, selectors
        @fixedtime.Interval("long", budget_ns=200_000_000)
        async def login(delay): await asyncio.sleep(delay)

        async def in_the_work(delay=60):
            with anyio.move_on_after(0.005):
                await login(delay)
                sys.exit("the cancellation was lost")
        async def in_the_pad(): await in_the_work(0)
        async def by_a_group():
            async with anyio.create_task_group() as group:
                for delay in 0, 60:
                    group.start_soon(login, delay)
                await asyncio.sleep(0.005)
                group.cancel_scope.cancel()

        class Counting(selectors.DefaultSelector):
            def select(self, timeout):
                turns.append(timeout)
                return super().select(timeout)

        turns, start = [], time.monotonic()
        loop = asyncio.SelectorEventLoop(Counting())
        loop.run_until_complete({canceller}())
        loop.close()
        assert time.monotonic() - start >= 0.2 and len(turns) < 50, len(turns)
        """,
    )


def test_a_miss_takes_in_the_calls_that_are_open_unless_the_budget_is_kept(tmp_path):
    """The slow calls end after the deadline of the quick ones, so only a watch tells in time."""
    python(
        tmp_path,
        """
        async def decorated(interval, delay): await interval(asyncio.sleep)(delay)
        async def in_block(interval, delay):
            async with interval:
                await asyncio.sleep(delay)

        async def timed(call):
            start = time.monotonic()
            await call
            return time.monotonic() - start

        async def shortest(login, rise):
            each = fixedtime.Interval(f"{login.__name__}{rise}", budget_ns=250_000_000, rise=rise)
            delays = [0.35] * 10 + [0] * 40
            return min(await asyncio.gather(*(timed(login(each, delay)) for delay in delays)))

        async def main():
            cases = (decorated, True), (in_block, True), (decorated, False)
            *risen, kept = await asyncio.gather(*(shortest(*case) for case in cases))
            assert min(risen) >= 0.5 > kept >= 0.25, (risen, kept)

        asyncio.run(main())
        """,
    )


def test_async_with_holds_each_tasks_block(tmp_path):
    python(
        tmp_path,
        """
        async def login(text, interval=interval):
            async with interval:
                await asyncio.sleep(0)
                return int(text)

        async def main():
            assert await asyncio.gather(held(login("1")), held(login("x"))) == [1, ValueError]
            start = time.monotonic_ns()
            await login("1", interval.scaled(10_000))
            assert time.monotonic_ns() - start >= BUDGET_NS + 10_000_000

        asyncio.run(main())
        assert interval.stats().calls == 3
        """,
    )


def test_a_ticket_can_be_awaited_polled_or_waited_for_on_any_thread(tmp_path):
    python(
        tmp_path,
        """
        async def by_await(): await interval.ticket()
        async def by_thread(): await asyncio.to_thread(interval.ticket().wait)
        async def by_poll():
            ticket = interval.ticket()
            due = ticket.due()
            while wake := ticket.poll(spin_ns=2_000_000):
                await asyncio.sleep((wake - time.monotonic_ns()) / 1e9)
            assert time.monotonic_ns() >= due
            raises(fixedtime.Error, ticket.poll).match("spent")
        async def interrupted():
            ticket = interval.ticket()
            signal.signal(signal.SIGALRM, lambda *_: int("x"))
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.001)
                ticket.wait()
                time.sleep(60)
            finally:
                ticket.wait()

        for each in (by_await, by_thread, by_poll, interrupted):
            asyncio.run(held(each()))
        """,
    )


def test_only_a_call_in_the_same_task_is_nested(tmp_path):
    """The inner interval's own pad would last an hour."""
    python(
        tmp_path,
        """
        long = fixedtime.Interval("long", budget_ns=3600 * 10**9)
        @long
        async def inner(): return 1
        @interval
        async def child(): pass
        @interval
        async def outer():
            await held(asyncio.ensure_future(child()))
            return await inner()

        assert asyncio.run(held(outer())) == 1 and long.stats().calls == 1
        assert interval.stats().overtimes >= 1
        """,
    )


def test_the_work_does_not_run_where_it_cannot_be_held(tmp_path):
    python(
        tmp_path,
        """
        async def login(): sys.exit(1)
        raises(RuntimeError, interval(login)().send, None).match("none is running")
        credited = fixedtime.Interval("credited", budget_ns=BUDGET_NS, stalls="credit")
        raises(fixedtime.Error, credited, login).match("has stalls = credit")
        raises(fixedtime.Error, credited.ticket).match("has stalls = credit")
        raises(ValueError, interval.ticket().poll, -1).match("negative")
        """,
    )


def test_a_hook_covers_wrappers_methods_and_closures_and_counts_once(tmp_path):
    source = f"""
        def traced(function):
            @functools.wraps(function)
            async def wrapper(*args): return await function(*args)
            return wrapper
        def plainly(function): return functools.wraps(function)(lambda: function())

        @traced
        async def login(user): return user
        @plainly
        async def wrapped(): return 2
        class Store:
            async def check(self, *rest, key=3): return key
        def make(value):
            async def route(): return value
            return route

        async def main():
            calls = [login(1), wrapped(), Store().check(), make(4)()]
            assert [await held(each) for each in calls] == [1, 2, 3, 4]

        asyncio.run(main())
        print(os.getpid(), flush=True)
        subprocess.run(["{FIXEDTIME}", "status", "--json"], check=True)
    """
    names = ("login", "wrapped", "Store.check", "make.route")
    result = hooked(tmp_path, source, " ".join(f"python:main:{name}" for name in names))
    pid, _, status = result.stdout.partition("\n")
    (process,) = (each for each in json.loads(status)["processes"] if each["pid"] == int(pid))
    (interval,) = process["intervals"]
    assert (interval["calls"], interval["stalls"]) == (4, "absorb")
    assert {hook["state"] for hook in interval["hooks"]} == {"live"}


def test_a_hook_that_cannot_be_held_stops_the_program(tmp_path):
    source = "        async def login(): print('ran')\n        login().send(None)"
    result = hooked(tmp_path, source, status=-signal.SIGABRT)
    assert "none is running" in result.stderr and not result.stdout
    assert_refused(hooked(tmp_path, source, extra="cleanse = eager", status=2), "cleanse = eager")


def test_a_profile_takes_in_what_a_coroutine_awaits(tmp_path):
    write_files(
        tmp_path,
        main="""
        import asyncio
        async def login(): await asyncio.sleep(0.02)
        async def main(): await asyncio.gather(*(login() for _ in range(50)))
        asyncio.run(main())
        """,
    )
    policy = write_policy(tmp_path, "[login]\nhook = python:main:login\n")
    fixedtime("profile", "--stress=none", "--policy", policy, "--", PYTHON, tmp_path / "main.py")
    section = policies.load(policy)["login"]
    assert parse_time(section.get("budget")) >= 20_000_000 and section.get("stalls") == "absorb"
