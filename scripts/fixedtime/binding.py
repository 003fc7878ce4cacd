# SPDX-License-Identifier: MIT
"""The Python binding: intervals as decorators and context managers. Runs on Python 3.9 to 3.14."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, cast

from fixedtime.inprocess.extension import module as _native
from fixedtime.inprocess.lazy import LAZY, is_lazy

if TYPE_CHECKING:
    Level = Literal["padding", "isolation", "exclusive"]

F = TypeVar("F", bound=Callable[..., Any])

Error = _native.Error

# In the order of the enums of fixedtime.h.
LEVELS: tuple[Level | None, ...] = (None, "padding", "isolation", "exclusive")
WAITS = ("spin", "sleep")
STALLS = (None, "credit", "absorb")


class Stats(NamedTuple):
    """This process's counters. `level` is the lowest at which a call has run."""

    level: Level | None
    calls: int
    overtimes: int
    violations: int
    refusals: int


def _position(key: str, value: str | None, choices: tuple[str | None, ...]) -> int:
    if value not in choices:
        raise ValueError(f"{key}={value!r} is unknown; write {' or '.join(filter(None, choices))}")
    return choices.index(value)


class Ticket:
    """A deadline that is running, from `Interval.ticket()`. Do the work, and then wait for it.

    Any of the methods ends the work. Times are those of `time.monotonic_ns()`.
    """

    def __init__(self, ticket: _native.Ticket) -> None:
        self._ticket = ticket

    def __await__(self) -> Generator[Any, None, None]:
        """Returns at the deadline, while asyncio's loop serves others. Holds a cancellation."""
        from fixedtime.inprocess import deferred

        return deferred.hold(self._ticket).__await__()

    def wait(self) -> None:
        """Blocks this thread until the deadline, without the GIL."""
        self._ticket.wait()

    def poll(self, spin_ns: int = _native.SPIN_NS) -> int | None:
        """For any loop: when to call again, or None once it has spun to the deadline."""
        return self._ticket.poll(spin_ns)

    def due(self) -> int:
        """The deadline as it now stands. It moves if the wait comes late."""
        return self._ticket.due()


class Interval(_native.Span):
    """A span of code whose time does not depend on its secrets.

    Use it in `with` or `async with`, or as a decorator, from any thread. When it
    cannot be opened it raises `Error`, and the work does not run.
    """

    def __init__(
        self,
        name: str,
        *,
        budget_ns: int | None = None,
        per_unit_ns: int = 0,
        penalty_ns: int = 0,
        refill_ns: int = 0,
        max_overtimes: int = 0,
        wait: Literal["spin", "sleep"] = "spin",
        require: Level | None = None,
        stalls: Literal["credit", "absorb"] | None = None,
        rise: bool = True,
    ) -> None:
        """Finds the policy's section `name`; or, given `budget_ns`, creates an interval."""
        self.name = name
        self._entered: dict[object, list[Ticket]] = {}  # by task, for `async with`
        options = [per_unit_ns, penalty_ns, refill_ns, max_overtimes]
        options += [_position("wait", wait, WAITS), _position("require", require, LEVELS)]
        options += [_position("stalls", stalls, STALLS), 0 if rise else _native.KEEP_BUDGET]
        if budget_ns is not None:
            self._create(name, budget_ns, *options)
        elif any(options):
            raise ValueError(f"[{name}] has options but no budget_ns; add it, or use the policy")
        else:
            self._lookup(name)

    def __repr__(self) -> str:
        return f"fixedtime.Interval({self.name!r})"

    def __call__(self, function: F) -> F:
        """Protects every call of `function`, whether it returns or raises."""
        name = getattr(function, "__qualname__", repr(function))
        if isinstance(function, (type, staticmethod, classmethod)) or not callable(function):
            raise TypeError(f"{name} is not a function; put this decorator directly on a def")
        if inspect.iscoroutinefunction(function):
            return cast(F, self._protect_coroutine(function))
        if is_lazy(function):
            raise TypeError(f"{name} {LAZY}")

        # Bytecode that runs after the pad feels the state in which the work left the CPU.
        @functools.wraps(function)
        def protected(*args: Any, **kwargs: Any) -> Any:
            return self._call(function, args, kwargs)

        return cast(F, protected)

    def _protect_coroutine(self, function: Callable[..., Any]) -> Callable[..., Any]:
        from fixedtime.inprocess import deferred

        self._allow_ticket(False)

        @functools.wraps(function)
        async def protected(*args: Any, **kwargs: Any) -> Any:
            return await deferred.call(self, False, function, args, kwargs)

        return protected

    async def __aenter__(self) -> None:
        from fixedtime.inprocess import deferred

        alarm = deferred.running_alarm()
        ticket = self.ticket()
        alarm.watch(ticket._ticket)
        self._entered.setdefault(deferred.current_task(), []).append(ticket)

    async def __aexit__(self, kind: object, *exception: object) -> None:
        from fixedtime.inprocess import deferred

        if kind is GeneratorExit and deferred.current_task() not in self._entered:
            return  # it is being discarded
        tickets = self._entered.get(task := deferred.current_task())
        if not tickets:
            raise RuntimeError(f"[{self.name}] was entered by another task; use a ticket() instead")
        ticket = tickets.pop()
        if not tickets:
            del self._entered[task]
        if kind is GeneratorExit:
            ticket.due()
        else:
            await ticket

    def ticket(self) -> Ticket:
        """Starts the clock of a deferred pad. Any number can be open, on any thread."""
        return Ticket(self._take(False))

    def scaled(self, length: int) -> Interval:
        """The same interval, with `per_unit` more budget for each unit of a public length."""
        scaled = Interval(self.name)
        scaled._scale(length)
        return scaled

    def stats(self) -> Stats:
        level, *counters = self._stats()
        return Stats(LEVELS[level], *counters)


def protect(name: str) -> Callable[[F], F]:
    """A decorator that protects a function under the policy's section `name`."""
    if not isinstance(name, str):
        raise TypeError('protect needs the name of an interval; write @fixedtime.protect("NAME")')
    return Interval(name)
