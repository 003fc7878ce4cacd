# SPDX-License-Identifier: MIT
"""Waits for a ticket's deadline in asyncio's loop, which serves other tasks meanwhile."""

from __future__ import annotations

import asyncio
import heapq
import itertools
import os
import time
import weakref

from fixedtime.inprocess.extension import module as _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable
    from typing import Any


class Alarm:
    """Wakes a loop's tasks at absolute times.

    The loop's own timers wait for whole milliseconds from when they are set. The last spin
    would begin in step with the end of the work, and a bystander would see that.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.sleepers: list[tuple[int, int, asyncio.Future[None]]] = []
        self.order = itertools.count()
        self.fd = _native.alarm_open()
        weakref.finalize(self, os.close, self.fd).atexit = False
        loop.add_reader(self.fd, self.ring)  # which keeps it for as long as the loop is open

    def wake(self, sleeper: asyncio.Future[None], wake_ns: int) -> None:
        heapq.heappush(self.sleepers, (wake_ns, next(self.order), sleeper))
        _native.alarm_set(self.fd, self.sleepers[0][0])

    def ring(self) -> None:
        # The program's clock may be faked, and to wake a task early does no harm.
        now_ns = max(time.monotonic_ns(), self.sleepers[0][0]) if self.sleepers else 0
        while self.sleepers and self.sleepers[0][0] <= now_ns:
            sleeper = heapq.heappop(self.sleepers)[2]
            if not sleeper.done():
                sleeper.set_result(None)
        _native.alarm_set(self.fd, self.sleepers[0][0] if self.sleepers else 0)


alarms: weakref.WeakValueDictionary[asyncio.AbstractEventLoop, Alarm]
alarms = weakref.WeakValueDictionary()

# The interval of each task's outermost protected call, which owns the deadline.
outermost: dict[object, _native.Span] = {}


def current_task() -> object:
    try:
        return asyncio.current_task()
    except RuntimeError:  # no loop is running, as when a coroutine is collected
        return None


def running_alarm() -> Alarm:
    """Call it before the work, which must not run if this fails."""
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        raise RuntimeError(
            "a protected coroutine waits in asyncio's loop, and none is running; "
            "under another loop, wait for interval.ticket() with its timers"
        ) from None
    alarm = alarms.get(loop)
    if alarm is None:
        alarm = alarms[loop] = Alarm(loop)
    return alarm


async def hold(ticket: _native.Ticket) -> None:
    """Returns at the deadline. A cancellation meanwhile is raised then."""
    cancelled = None
    try:
        alarm = running_alarm()
        while wake_ns := ticket.poll():
            sleeper = asyncio.get_running_loop().create_future()
            alarm.wake(sleeper, wake_ns)
            try:
                await sleeper
            except asyncio.CancelledError as error:
                cancelled = cancelled or error
    except GeneratorExit:
        raise
    except BaseException:  # from a signal handler, say
        ticket.wait()
        raise
    if cancelled:
        raise cancelled


async def call(
    span: _native.Span, is_hook: bool, work: Callable[..., Awaitable[Any]], args: Any, kwargs: Any
) -> Any:
    running_alarm()
    task = current_task()
    if task in outermost:
        # A hook guards a function and the wrappers around it, but a call counts once.
        if not (is_hook and outermost[task] is span):
            span._take(is_hook)
        return await work(*args, **kwargs)

    ticket: _native.Ticket | None = span._take(is_hook)
    try:
        if task:
            outermost[task] = span
        return await work(*args, **kwargs)
    except GeneratorExit:  # it is being discarded, has no result, and may not wait
        ticket = None
        raise
    finally:
        outermost.pop(task, None)
        if ticket:
            await hold(ticket)
