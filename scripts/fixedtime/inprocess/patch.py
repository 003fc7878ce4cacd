# SPDX-License-Identifier: MIT
"""Puts a function of a running program inside an interval. Runs on Python 3.9 and up."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from fixedtime.inprocess.lazy import LAZY, is_lazy

CO_VARARGS, CO_VARKEYWORDS = 0x4, 0x8
PLACEHOLDER = "the protected function"

Protector = Callable[[Callable[..., Any]], Callable[..., Any]]


class UnfitError(Exception):
    """The name stands for something that cannot be protected."""


class Namespace:
    """A module's globals as attributes. The module itself need not be in sys.modules."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.__dict__ = names


def find(module: object, names: Sequence[str]) -> tuple[object, object]:
    """The owner of the last name, and its value before any descriptor is bound."""
    owner = module
    for name in names[:-1]:
        owner = getattr(owner, name)
    for base in getattr(owner, "__mro__", ()):
        if names[-1] in vars(base):
            return owner, vars(base)[names[-1]]
    return owner, getattr(owner, names[-1])


def function_behind(value: object) -> Any:
    if isinstance(value, (staticmethod, classmethod, MethodType)):
        return value.__func__
    return value.fget if isinstance(value, property) else value


def check_fit(function: object) -> None:
    if isinstance(function, type):
        raise UnfitError("it is a class; name one of its methods")
    if not callable(function):
        raise UnfitError(f"it is a {type(function).__name__}; name a function")
    if is_lazy(function):
        raise UnfitError(f"it {LAZY}")


def forwarder(code: CodeType, target: Callable[..., Any]) -> CodeType:
    """Code that passes its arguments to `target`, with the parameters and cells of `code`."""
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    star = ["*" + next(names)] if code.co_flags & CO_VARARGS else []
    stars = ["**" + next(names)] if code.co_flags & CO_VARKEYWORDS else []

    arguments = positional + star + [f"{name}={name}" for name in keywords] + stars
    if code.co_posonlyargcount:
        positional.insert(code.co_posonlyargcount, "/")
    parameters = positional + (star or ["*"] * bool(keywords)) + keywords + stars
    cells = ", ".join(code.co_freevars)
    source = f"""
def outer({cells}):
    def inner({", ".join(parameters)}):
        {"nonlocal " + cells if cells else ""}
        return {PLACEHOLDER!r}.__call__({", ".join(arguments)})
"""
    result = compile(source, "<fixedtime>", "exec")
    for _ in ("outer", "inner"):
        result = next(each for each in result.co_consts if isinstance(each, CodeType))
    constants = tuple(target if each == PLACEHOLDER else each for each in result.co_consts)
    return result.replace(co_consts=constants, co_name=code.co_name)


def patch_code(function: FunctionType, protect: Protector) -> None:
    """Changes the function itself, so that every reference to it is covered, however old."""
    code = function.__code__
    work = FunctionType(code, function.__globals__, closure=function.__closure__)
    function.__code__ = forwarder(code, protect(work))


def replace_native(owner: object, name: str, value: Any, protect: Protector) -> object:
    """Other callables have no code to change. Rebinds the name, and its copies in modules."""
    function = function_behind(value)
    protected: Any = protect(function)
    for attribute in dir(function):  # such as cache_clear
        if not attribute.startswith("_"):
            setattr(protected, attribute, getattr(function, attribute))
    replacement = protected
    if isinstance(value, (staticmethod, classmethod, property)):
        replacement = type(value)(protected)
    elif isinstance(owner, type) and not hasattr(value, "__get__"):
        replacement = staticmethod(protected)
    try:
        setattr(owner, name, replacement)
    except (TypeError, AttributeError):
        raise UnfitError("it belongs to a native type; hook the function that calls it") from None
    for module in list(sys.modules.values()):
        if type(module) is ModuleType and not module.__name__.startswith("fixedtime"):
            vars(module).update({k: protected for k, v in vars(module).items() if v is function})
    return protected


def patch(owner: object, name: str, value: object, protect: Protector) -> object:
    """Returns the function that now stands behind the name."""
    function = function_behind(value)
    check_fit(function)
    if not isinstance(function, FunctionType):
        return replace_native(owner, name, value, protect)
    patch_code(function, protect)
    return function
