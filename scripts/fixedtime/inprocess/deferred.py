# SPDX-License-Identifier: MIT
"""Waits for a ticket's deadline in asyncio's loop, which serves other tasks meanwhile."""

from __future__ import annotations

import asyncio
import contextlib
import heapq
import itertools
import os
import sys
import time
import weakref

from fixedtime.inprocess.extension import module as _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable
    from typing import Any

OWN_FRAMES = 2  # in each protected call: that of call(), and that of its caller


class Alarm:
    """Calls functions in a loop at absolute times.

    The loop's own timers wait for whole milliseconds from when they are set. The last spin
    would begin in step with the end of the work, and a bystander would see that.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.calls: list[tuple[int, int, Callable[[], object]]] = []
        self.order = itertools.count()
        self.fd = _native.alarm_open()
        weakref.finalize(self, os.close, self.fd).atexit = False
        loop.add_reader(self.fd, self.ring)  # which keeps it for as long as the loop is open

    def call_at(self, wake_ns: int, function: Callable[[], object]) -> None:
        heapq.heappush(self.calls, (wake_ns, next(self.order), function))
        _native.alarm_set(self.fd, self.calls[0][0])

    def wake(self, sleeper: asyncio.Future[None], wake_ns: int) -> asyncio.Future[None]:
        self.call_at(wake_ns, lambda: None if sleeper.done() else sleeper.set_result(None))
        return sleeper

    def watch(self, ticket: _native.Ticket) -> None:
        """Until the work ends. A miss raises the budget at once, for the other open calls too."""
        if wake_ns := ticket.watch():
            self.call_at(wake_ns, lambda: self.watch(ticket))

    def ring(self) -> None:
        # The program's clock may be faked, and to make a call early does no harm.
        now_ns = max(time.monotonic_ns(), self.calls[0][0]) if self.calls else 0
        due = []
        while self.calls and self.calls[0][0] <= now_ns:
            due.append(heapq.heappop(self.calls)[2])
        _native.alarm_set(self.fd, self.calls[0][0] if self.calls else 0)
        for function in due:
            function()


class DeepSleeper(asyncio.Future):  # type: ignore[type-arg]
    """A task that is cancelled while it waits for this hears of that only once it is woken."""

    def cancel(self, msg: object = None) -> bool:
        return False


alarms: weakref.WeakValueDictionary[asyncio.AbstractEventLoop, Alarm]
alarms = weakref.WeakValueDictionary()

# The intervals of each task's protected calls. The first owns the deadline.
nests: dict[object, list[_native.Span]] = {}


class Fork:
    """asyncio gives a child no running loop, even while the task that forked it goes on."""

    forking: object = None
    inherited: object = None

    @classmethod
    def before(cls) -> None:
        cls.forking = current_task()

    @classmethod
    def in_parent(cls) -> None:
        cls.forking = None

    @classmethod
    def in_child(cls) -> None:
        cls.inherited = cls.forking
        nests.clear()
        alarms.clear()  # their timers are the parent's too


os.register_at_fork(
    before=Fork.before, after_in_parent=Fork.in_parent, after_in_child=Fork.in_child
)


def current_task() -> object:
    try:
        return asyncio.current_task()
    except RuntimeError:  # no loop is running, as when a coroutine is collected
        return Fork.inherited


def running_alarm() -> Alarm:
    """Call it before the work, which must not run if this fails."""
    loop = asyncio._get_running_loop()
    if loop is None:
        raise RuntimeError(
            "a protected coroutine waits in asyncio's loop, and none is running; "
            "under another loop, wait for interval.ticket() with its timers"
        )
    alarm = alarms.get(loop)
    if alarm is None:
        alarm = alarms[loop] = Alarm(loop)
    return alarm


def shield() -> contextlib.AbstractContextManager[object]:
    """A cancelled scope of anyio keeps the loop spinning for as long as a task is exposed to it."""
    scope = getattr(sys.modules.get("anyio"), "CancelScope", None)
    return scope(shield=True) if scope else contextlib.nullcontext()


async def hold(ticket: _native.Ticket) -> None:
    """Returns at the deadline. A cancellation meanwhile is raised then."""
    if Fork.inherited and current_task() is Fork.inherited:
        return ticket.wait()
    try:
        alarm = running_alarm()
        try:
            while wake_ns := ticket.poll():
                await alarm.wake(asyncio.get_running_loop().create_future(), wake_ns)
            return None
        except asyncio.CancelledError as error:
            cancelled = error
        with shield():
            while wake_ns := ticket.poll():
                with contextlib.suppress(asyncio.CancelledError):
                    await alarm.wake(DeepSleeper(), wake_ns)
    except GeneratorExit:
        raise
    except BaseException:  # from a signal handler, say
        ticket.wait()
        raise
    raise cancelled


async def call(
    span: _native.Span, is_hook: bool, work: Callable[..., Awaitable[Any]], args: Any, kwargs: Any
) -> Any:
    alarm = running_alarm()
    task = current_task()
    if nest := nests.get(task):
        # A hook guards a function and the wrappers around it, but a call counts once.
        if not (is_hook and nest[0] is span):
            span._take(is_hook)
        nest.append(span)
        _native.refund(len(nest), OWN_FRAMES)
        try:
            return await work(*args, **kwargs)
        finally:
            _native.refund(len(nest), -OWN_FRAMES)
            nest.pop()

    ticket = span._take(is_hook)
    is_discarded = False
    try:
        if task:
            nests[task] = [span]
        alarm.watch(ticket)
        return await work(*args, **kwargs)
    except GeneratorExit:  # it has no result, and may not wait
        is_discarded = True
        ticket.due()
        raise
    finally:
        nests.pop(task, None)
        if not is_discarded:
            await hold(ticket)
