# SPDX-License-Identifier: MIT
"""A child takes on nothing of the Python calls that were open when it was forked."""

from bindings.programs import PYTHON, run_hooked, write_files

OPENING = """
        import asyncio, os, sys, threading, time, traceback
        import fixedtime
        from timer import padded
        def check(work=None, *args): return work and work(*args)
        async def login(work): return await work()

        def in_child(*steps):
            if pid := os.fork():
                assert os.waitpid(pid, 0)[1] == 0
                return
            try:
                for step in steps:
                    step()
                os._exit(0)
            except BaseException:
                traceback.print_exc()
                os._exit(1)

        def is_fresh():
            assert sys.getswitchinterval() == 0.005
            for _ in range(2):
                padded(check)
            assert sys.getswitchinterval() == 0.005
"""


def python(folder, source):
    write_files(folder, main=OPENING + source)
    run_hooked(folder, "python:main:check python:main:login", PYTHON, "main.py")


def spinning(source):
    """Adds an interval that keeps the GIL, unlike that of the hooks, which sleeps."""
    return '        held = fixedtime.Interval("held", budget_ns=20_000_000)' + source


def test_another_threads_reservation_of_the_gil_is_given_up(tmp_path):
    source = """
        inside, done = threading.Event(), threading.Event()
        threading.Thread(target=held(lambda: (inside.set(), done.wait())), daemon=True).start()
        inside.wait()
        assert sys.getswitchinterval() > 0.005
        in_child(is_fresh, held(os.getpid), is_fresh)
        done.set()
    """
    python(tmp_path, spinning(source))


def test_a_child_that_returns_from_the_call_is_padded_and_teaches_the_parent_nothing(tmp_path):
    source = """
        if not (pid := padded(held(os.fork))):
            is_fresh()
            os._exit(0)
        assert os.waitpid(pid, 0)[1] == 0
        assert held(sys.getswitchinterval)() > 0.005
    """
    python(tmp_path, spinning(source))


def test_a_child_that_stays_inside_the_call_pads_its_own(tmp_path):
    python(tmp_path, spinning("\n        held(check)(in_child, is_fresh)"))
    python(tmp_path, "        check(in_child, is_fresh)")


def test_a_task_that_is_suspended_inside_a_block_does_not_stop_the_child(tmp_path):
    source = """
        async def block():
            with held:
                await asyncio.sleep(0)
        async def other(): in_child(is_fresh)
        async def main(): await asyncio.gather(block(), other())
        asyncio.run(main())
    """
    python(tmp_path, spinning(source))


def test_a_greenlets_call_is_left_behind_whether_or_not_it_has_switched(tmp_path):
    source = """
        import gevent, greenlet
        def is_untraced(): assert greenlet.gettrace() is None
        def after_a_switch():
            gevent.sleep(0.001)
            in_child(is_fresh, is_untraced)
        check(in_child, is_fresh, is_untraced)
        gevent.spawn(check, after_a_switch).get()
    """
    python(tmp_path, source)


def test_a_coroutines_child_has_pads_and_timers_of_its_own(tmp_path):
    source = """
        async def nothing(): pass
        def own_loop(): padded(asyncio.run, login(nothing))
        async def forks(): in_child(own_loop)
        async def main(): await asyncio.gather(login(nothing), login(forks))
        asyncio.run(main())

        async def returns_twice(): return os.fork()
        async def both():
            start = time.monotonic()
            if not (pid := await login(returns_twice)):
                os._exit(time.monotonic() - start < 0.02)
            assert os.waitpid(pid, 0)[1] == 0
        asyncio.run(both())
    """
    python(tmp_path, source)
