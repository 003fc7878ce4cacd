# SPDX-License-Identifier: MIT
"""Proves that the python: hooks can be placed. Runs in the program's interpreter, 3.9 or later.

Importing a module may do anything, such as start a server. So this reads the
module's code, and imports it only if the name comes from somewhere else.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from types import CodeType

from fixedtime.binding import Error, Interval
from fixedtime.inprocess import hooks
from fixedtime.inprocess.hooks import Hook
from fixedtime.inprocess.lazy import LAZY, LAZY_FLAGS

CO_OPTIMIZED = 0x1  # set for a function, and not for the body of a class


def locate(module: str) -> ModuleSpec | None:
    """Unlike importlib.util.find_spec, imports no parent package."""
    parent, _, name = module.rpartition(".")
    if not parent:
        return importlib.util.find_spec(module)
    package = locate(parent)
    folders = list(package.submodule_search_locations or ()) if package else []
    return PathFinder.find_spec(name, folders)


def code_of(spec: ModuleSpec | None) -> CodeType | None:
    get_code = getattr(spec and spec.loader, "get_code", None)
    return get_code(spec.name) if spec and get_code else None


def children(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from children(each) if each.co_name.startswith("<generic") else [each]


def mentions(code: CodeType, name: str) -> bool:
    return name in code.co_names or any(mentions(each, name) for each in children(code))


def is_defined(hook: Hook, code: CodeType) -> bool:
    """Whether the code has a def of that name. Refuses one that is unfit."""
    for name in hook.names:
        matches = [each for each in children(code) if each.co_name == name]
        if not matches or code.co_flags & CO_OPTIMIZED:
            return False
        code = matches[-1]
    if not code.co_flags & CO_OPTIMIZED:
        hook.refuse("it is a class; name one of its methods")
    if code.co_flags & LAZY_FLAGS:
        hook.refuse(f"it {LAZY}")
    return True


def main_code(kind: str, argument: str) -> CodeType | None:
    if kind == "-c":
        return compile(argument, "<string>", "exec")
    if kind == "-m":
        return code_of(locate(argument + ".__main__") or locate(argument))
    if spec := PathFinder.find_spec("__main__", [argument] if argument else []):
        return code_of(spec)
    if not os.path.isfile(argument):
        return None
    with open(argument, "rb") as script:
        return compile(script.read(), argument, "exec")


def check_main(hook: Hook, code: CodeType | None) -> None:
    if not code:
        hook.refuse("the command names no script that can be read; name its file or module")
    is_bound = any(True for _ in hooks.bindings(code, hook.names[0]))
    if not is_defined(hook, code) and not (is_bound and all(mentions(code, n) for n in hook.names)):
        hook.refuse_missing()


def check_module(hook: Hook, late: bool) -> None:
    if hook.patched:
        return
    spec = locate(hook.module)
    if not spec:
        if late:
            return
        hook.refuse(
            f"{sys.executable} finds no module {hook.module}; check the spelling, add its folder "
            "to PYTHONPATH, or set FIXEDTIME_LATE_HOOKS=1 if only the program can find it"
        )
    code = code_of(spec)
    if not code:
        hook.refuse(
            f"{hook.module} is not written in Python; name the function in a Python module "
            "that imports it, or hook the native function as LIBRARY:SYMBOL"
        )
    if is_defined(hook, code):
        return
    imports_all = any(True for _ in hooks.bindings(code, "*"))
    if not (imports_all or mentions(code, hook.names[0]) or "__getattr__" in code.co_names):
        hook.refuse_missing()
    try:
        importlib.import_module(hook.module)  # which places the hook
    except (Exception, SystemExit) as error:
        if not late and not hook.patched:
            hook.refuse(f"importing {hook.module} raised {error!r}; name the def's own module")
    if not late and not hook.patched:
        hook.refuse_missing()


def main(kind: str, argument: str, *flags: str) -> None:
    """`kind` and `argument` say what the interpreter would run: -c, -m or "" for a file."""
    if sys.path[:1] == [""] and not kind and argument:
        script = os.path.realpath(argument)
        is_archive = PathFinder.find_spec("__main__", [script])
        sys.path[0] = script if is_archive else os.path.dirname(script)
    for hook in hooks.hooks:
        try:
            if "budgets" in flags:
                Interval(hook.section)
            if hook.module == "__main__" or (not kind and hook.is_file(argument)):
                check_main(hook, main_code(kind, argument))
            else:
                check_module(hook, "late" in flags)
        except (Error, SyntaxError, ImportError) as error:
            hook.refuse(str(getattr(error, "strerror", error)))
    os._exit(0)  # without waiting for threads that an import has started
