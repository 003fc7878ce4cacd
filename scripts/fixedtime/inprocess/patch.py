# SPDX-License-Identifier: MIT
"""Guards the object behind a name in a running program: a function, a wrapper or a native one.

Objects are known by their types here, and asked for nothing: a lazy proxy would set itself up.
"""

from __future__ import annotations

import gc
from types import FunctionType, MethodType

from fixedtime.inprocess import guards, stand_in
from fixedtime.inprocess.definitions import UnfitError
from fixedtime.inprocess.lazy import CO_COROUTINE, LAZY, LAZY_FLAGS, YIELDS, is_lazy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

MOST_WRAPPERS = 16


class UnboundError(Exception):
    """The name stands for nothing, or not yet."""


class NotCallableError(UnfitError):
    """A decorator may well leave such a value behind, and keep the function elsewhere."""


class Namespace:
    """A module's globals as attributes. The module itself need not be in sys.modules."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.__dict__ = names


def is_a(value: object, *kinds: type) -> bool:
    return issubclass(type(value), kinds)


def attribute(owner: object, name: str) -> Any:
    """Its value before any descriptor is bound."""
    for base in getattr(owner, "__mro__", ()):
        if name in vars(base):
            return vars(base)[name]
    return getattr(owner, name)


def find(module: object, names: Sequence[str]) -> tuple[object, object]:
    """The owner of the last name, and its value."""
    owner = module
    try:
        for name in names[:-1]:
            owner = getattr(owner, name)
        return owner, attribute(owner, names[-1])
    except AttributeError:
        raise UnboundError from None


def function_behind(value: Any) -> Any:
    if is_a(value, staticmethod, classmethod, MethodType):
        return value.__func__
    return value.fget if is_a(value, property) else value


def held_by(wrapper: Any) -> list[Any]:
    if type(wrapper) is FunctionType:
        cells = gc.get_referents(*wrapper.__closure__ or ())
        return [wrapper.__name__, *cells, *vars(wrapper).values()]
    held = gc.get_referents(wrapper)
    return held + gc.get_referents(*(each for each in held if type(each) in (dict, tuple)))


def wrapped_by(wrapper: object, name: str) -> list[FunctionType]:
    """The def behind decorators that have run already, and may have registered it."""
    held = held_by(wrapper)
    names = {name, *(each for each in held if type(each) is str)}
    own = [each for each in held if type(each) is FunctionType]
    seen, layer = {id(wrapper)}, held
    for _ in range(MOST_WRAPPERS):
        layer = [e for e in layer if callable(e) and not is_a(e, type) and id(e) not in seen]
        seen.update(map(id, layer))
        if found := [e for e in layer if type(e) is FunctionType and e.__code__.co_name in names]:
            return found
        layer = [inner for each in layer for inner in held_by(each)]
    is_sole = len(own) == 1 and type(getattr(type(wrapper), "__call__", None)) is FunctionType  # noqa: B004
    return own if is_sole else []


def guard_function(function: FunctionType, guard: object) -> None:
    """Changes the function itself, so that every reference to it is covered, however old."""
    if function.__code__.co_flags & YIELDS:
        raise UnfitError(f"it {LAZY}")
    if not guards.is_guarded(function.__code__, guard):
        function.__code__ = guards.forwarder(function.__code__, guard)


def guard_native(owner: object, name: str, value: Any, guard: guards.Guard) -> object:
    function = function_behind(value)
    if is_lazy(function):
        raise UnfitError(f"it {LAZY}")
    replacement: Any = stand_in.of(function, guard)
    guarded = replacement
    if is_a(value, property):
        replacement = value.getter(guarded)
    elif is_a(value, MethodType):
        replacement = MethodType(guarded, value.__self__)
    elif value is not function:
        replacement = type(value)(guarded)
    try:
        setattr(owner, name, replacement)
    except (TypeError, AttributeError):
        raise UnfitError("it belongs to a native type; hook the function that calls it") from None
    stand_in.replace_copies(function, guarded)
    return guarded


def patch(owner: object, name: str, value: object, guard: guards.Guard) -> object:
    """Returns the function that now stands behind the name."""
    function = function_behind(value)
    if is_a(function, type):
        raise UnfitError("it is a class; name one of its methods")
    is_def = type(function) is FunctionType and function.__code__.co_name == name
    is_bare = is_def and "__wrapped__" not in vars(function)
    wrapped = [] if is_bare else wrapped_by(function, name)
    for each in wrapped:
        guard_function(each, guard)
    if not callable(function):
        if not wrapped:
            raise NotCallableError(f"it is a {type(function).__name__}; name a function")
        return function

    call = function if type(function) is FunctionType else attribute(type(function), "__call__")
    # A wrapper that makes a coroutine of a plain function, or the reverse, cannot share its pad.
    kinds = {each.__code__.co_flags & LAZY_FLAGS for each in wrapped}
    if type(call) is not FunctionType:
        return function if CO_COROUTINE in kinds else guard_native(owner, name, value, guard)
    if kinds <= {call.__code__.co_flags & LAZY_FLAGS}:
        guard_function(call, guard if call is function else guards.InstanceGuard(guard, function))
    return function
