# SPDX-License-Identifier: MIT
"""Guards, which pad a hook's calls, and the code that sends a function's calls through one."""

from __future__ import annotations

import builtins
from types import CellType, CodeType, FunctionType

from fixedtime.inprocess.extension import module as _native
from fixedtime.inprocess.lazy import CO_COROUTINE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

CO_VARARGS, CO_VARKEYWORDS = 0x4, 0x8
GUARD, DOCSTRING = "the guard", "the docstring"  # no parameter can have these names


def revive(text: str) -> Any:
    """The guard of a hook in this process, or else one that only makes the call.

    It travels in pickles, to processes that may not have fixedtime, so it uses no global.
    """
    import sys

    for hook in getattr(sys.modules.get("fixedtime.inprocess.hook"), "hooks", ()):
        if hook.text == text:
            return hook.guard()

    class Unguarded:
        def _call_hooked(self, work, args, kwargs):  # type: ignore[no-untyped-def]
            return work(*args, **kwargs)

        _await_hooked = _call_hooked

    return Unguarded()


class Guard(_native.Span):
    def __init__(self, section: str, text: str) -> None:
        self.text = text
        self._lookup(section)

    def _await_hooked(self, work: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        from fixedtime.inprocess import deferred

        try:
            deferred.running_alarm()
        except RecursionError:  # the function's own call would have raised it
            raise
        except (RuntimeError, OSError) as error:
            # To the caller, an exception would look like the function's own.
            _native.die(f"{self.text}: {error}")
        return deferred.call(self, True, work, args, kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        """Only a pickler that takes code by value, such as cloudpickle, gets this far."""
        return FunctionType(revive.__code__, {"__builtins__": builtins}), (self.text,)


class InstanceGuard:
    """Pads a method's calls on one object, and not on the others of its class."""

    def __init__(self, guard: Guard, instance: object) -> None:
        self.guard, self.instance = guard, instance

    def _call_hooked(self, work: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if args and args[0] is self.instance:
            return self.guard._call_hooked(work, args, kwargs)
        return work(*args, **kwargs)

    def _await_hooked(self, work: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if args and args[0] is self.instance:
            return self.guard._await_hooked(work, args, kwargs)
        return work(*args, **kwargs)


def nested(code: CodeType) -> CodeType:
    return next(each for each in code.co_consts if isinstance(each, CodeType))


def is_forwarder(code: CodeType) -> bool:
    return code.co_names in (("_call_hooked",), ("_await_hooked",))


def is_guarded(code: CodeType, guard: object) -> bool:
    return is_forwarder(code) and (
        any(each is guard for each in code.co_consts) or is_guarded(nested(code), guard)
    )


def forwarder_source(code: CodeType, has_docstring: bool) -> str:
    """All on one line, which becomes the first line of the real function."""
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    star = ["*" + next(names)] if code.co_flags & CO_VARARGS else []
    stars = ["**" + next(names)] if code.co_flags & CO_VARKEYWORDS else []

    args = "".join(name + "," for name in positional + star)
    kwargs = ",".join([f"{name!r}: {name}" for name in keywords] + stars)
    if code.co_posonlyargcount:
        positional.insert(code.co_posonlyargcount, "/")
    parameters = ",".join(positional + (star or ["*"] * bool(keywords)) + keywords + stars)
    # The compiler sorts cells by name, and makes up some names that cannot be written.
    cells = "".join(f"_fixedtime_{number:05}," for number in range(len(code.co_freevars)))
    docstring = f"{DOCSTRING!r};" if has_docstring else ""
    keyword, method = "def", f"{GUARD!r}._call_hooked"
    if code.co_flags & CO_COROUTINE:
        keyword, method = "async def", f"await {GUARD!r}._await_hooked"
    call = f"{method}(lambda: ({cells}), ({args}), {{{kwargs}}})"
    return f"def outer({cells}):\n {keyword} inner({parameters}): {docstring} return {call}"


def forwarder(code: CodeType, guard: object) -> CodeType:
    """Code that can stand in for `code`, and runs it under `guard`.

    It has the same parameters, cells, docstring and place in the source. It holds `code`
    as a nested function, where tools that look for a function's globals find it.
    """
    span = getattr(guard, "guard", guard)
    if code.co_flags & CO_COROUTINE and isinstance(span, Guard):
        span._allow_ticket(True)
    cells = tuple(CellType() for _ in code.co_freevars)
    docstring = FunctionType(code, {}, closure=cells).__doc__
    source = forwarder_source(code, docstring is not None)
    result = nested(nested(compile(source, "<fixedtime>", "exec", dont_inherit=True, optimize=0)))
    real: dict[object, object] = {GUARD: guard, DOCSTRING: docstring, nested(result): code}
    same = ("co_name", "co_qualname", "co_filename", "co_firstlineno", "co_freevars")
    return result.replace(
        co_consts=tuple(real.get(each, each) for each in result.co_consts),
        **{name: getattr(code, name) for name in same if hasattr(code, name)},
    )
