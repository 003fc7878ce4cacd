# SPDX-License-Identifier: MIT
"""Each greenlet gets a pad of its own, and one greenlet's pad does not hold up the others."""

from bindings.programs import PYTHON, run_hooked, write_files
from harness.hooking import BUDGET_NS

OPENING = """
        import os, time
        import fixedtime, gevent, greenlet
        from timer import padded
        def check(work=None, *args):
            return work and work(*args)
        def finish(*greenlets):
            return [each.value for each in gevent.joinall(greenlets, raise_error=True)]
"""


def python(folder, source):
    write_files(folder, main=OPENING + source)
    run_hooked(folder, "python:__main__:check", PYTHON, "main.py")


def test_calls_that_overlap_in_any_order_are_each_padded(tmp_path):
    python(
        tmp_path,
        """
        def later(delay, *args):
            gevent.sleep(delay)
            padded(check, *args)
        def fail():
            gevent.sleep(0.002)
            int("x")
        def recurse():
            gevent.sleep(0.001)
            check(gevent.sleep, 0.001)
        def scoped():
            with fixedtime.Interval("test"):
                gevent.sleep(0.003)
        finish(
            gevent.spawn(later, 0, gevent.sleep, 0.01), gevent.spawn(later, 0),
            gevent.spawn(later, 0.005, gevent.sleep, 0.001), gevent.spawn(later, 0.003, fail),
            gevent.spawn(later, 0.001, recurse), gevent.spawn(padded, scoped),
        )
        assert fixedtime.Interval("test").stats().calls >= 6 and greenlet.gettrace() is None
        """,
    )


def test_a_timeout_or_a_kill_does_not_cut_a_pad_short(tmp_path):
    python(
        tmp_path,
        """
        def impatient(*args):
            with gevent.Timeout(0.004, ValueError):
                check(*args)
                gevent.sleep(60)
        assert isinstance(padded(impatient, gevent.sleep, 60), ValueError)  # in the work
        assert isinstance(padded(impatient), ValueError)  # in the pad
        def killed():
            victim = gevent.spawn(check, gevent.sleep, 60)
            gevent.sleep(0)
            victim.kill()
        padded(killed)
        """,
    )


def test_bare_greenlets_are_padded_and_keep_their_tracer(tmp_path):
    python(
        tmp_path,
        """
        events = []
        tracer = lambda event, pair: events.append(event)
        greenlet.settrace(tracer)
        first = greenlet.greenlet(lambda: padded(check, greenlet.getcurrent().parent.switch))
        first.switch()
        padded(check)
        first.switch()
        assert first.dead and events == ["switch"] * 4 and greenlet.gettrace() is tracer
        """,
    )


def test_the_pad_lets_other_greenlets_run_only_once_the_work_has(tmp_path):
    """The first half is the control: it shows that a pad which keeps the thread is noticed."""
    python(
        tmp_path,
        f"""
        def ran_in_the_pad():
            start = time.monotonic_ns()
            bystander = gevent.spawn(time.monotonic_ns)
            check()
            return bystander.get() - start < {BUDGET_NS}
        assert not any(ran_in_the_pad() for _ in range(3))
        if not os.fork():  # what one worker learns, its relatives know
            check(gevent.sleep, 0.001)
            os._exit(0)
        os.wait()
        assert any(ran_in_the_pad() for _ in range(50))
        """,
    )
