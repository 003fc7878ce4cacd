# SPDX-License-Identifier: MIT
"""Checks the names of python: hooks, once the interpreter knows which program it will run.

The real run only looks for each module; a wrong name in it is refused as it loads.
The dry run looks inside too. Importing a module may do anything, such as start a server,
so it reads the module's code, and imports it only if the name comes from somewhere else.
"""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

from fixedtime.inprocess import definitions
from fixedtime.inprocess.hook import Hook, hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

# A module that uses one of these can bind names that its code does not spell out.
DYNAMIC = {"__getattr__", "modules", "globals", "setattr", "exec"}
PASSED = b"fixedtime: the hooks can be placed\n"


def named_paths() -> list[str]:
    return [word.rpartition("=")[2] for word in sys.argv[1:]]


def likely_folders() -> list[str]:
    """Servers add the working directory to the path themselves, or one that an option names."""
    return ["", *filter(os.path.isdir, named_paths())]


def locate(module: str) -> ModuleSpec | None:
    """Unlike importlib.util.find_spec, imports no parent package."""
    parent, _, name = module.rpartition(".")
    if parent:
        package = locate(parent)
        folders = list(package.submodule_search_locations or ()) if package else []
        return PathFinder.find_spec(name, folders)
    for finder in sys.meta_path:
        if hasattr(finder, "find_spec") and (spec := finder.find_spec(module, None)):
            return spec
    return PathFinder.find_spec(module, likely_folders())


def not_python(hook: Hook) -> str:
    return (
        f"{hook.module} is not written in Python; name the function in a Python module "
        "that imports it, or hook the native function as LIBRARY:SYMBOL"
    )


def find_module(hook: Hook) -> ModuleSpec | None:
    spec = locate(hook.module)
    # A server may be given the module's file, and load it by its path.
    is_given = any(os.path.isfile(path) and hook.is_file(path) for path in named_paths())
    if not spec and not is_given and "late" not in hook.modes:
        hook.doubt(
            f"{sys.executable} finds no module {hook.module}; check the spelling, add its folder "
            "to PYTHONPATH, or set FIXEDTIME_LATE_HOOKS=1 if only the program can find it"
        )
    elif spec and not spec.loader:
        hook.doubt(f"{hook.module} is a folder with no __init__.py; name a module in it")
    elif spec and str(spec.origin).endswith(("built-in", ".so")):
        hook.doubt(not_python(hook))
    return spec


def code_of(spec: ModuleSpec | None) -> CodeType | None:
    get_code = getattr(spec and spec.loader, "get_code", None)
    return get_code(spec.name) if spec and get_code else None


def main_code(kind: str, argument: str) -> CodeType | None:
    if kind == "command":
        return compile(argument, "<string>", "exec")
    if kind == "module":
        package = locate(argument + ".__main__")
        return code_of(package or PathFinder.find_spec(argument) or locate(argument))
    if not os.path.isfile(argument) or argument.endswith(".pyc"):
        return None
    with open(argument, "rb") as script:
        return compile(script.read(), argument, "exec")


def try_main(hook: Hook, code: CodeType | None) -> None:
    if not code:
        hook.refuse("the command names no script that can be read; name its file or module")
    is_bound = definitions.bindings(code, hook.names) and all(
        definitions.mentions(code, name) for name in hook.names
    )
    if not hook.guard_definitions(code) and not is_bound:
        hook.refuse(hook.missing)


def try_module(hook: Hook, code: CodeType) -> None:
    if hook.guard_definitions(code):
        return
    may_bind = definitions.bindings(code, hook.names) or definitions.mentions(code, hook.names[0])
    if not may_bind and not DYNAMIC.intersection(code.co_names):
        hook.refuse(hook.missing)
    sys.path += likely_folders()
    try:
        # That places the hook, or refuses it. Tracing is off here, inside an audit hook.
        sys.call_tracing(importlib.import_module, (hook.module,))
    except (Exception, SystemExit) as error:
        if "late" not in hook.modes and not hook.patched:
            hook.refuse(f"importing {hook.module} raised {error!r}; name the def's own module")
    if "late" not in hook.modes and not hook.patched:
        hook.refuse(hook.missing)


def check(hook: Hook, kind: str, argument: str) -> None:
    is_main = hook.module == "__main__" or (kind == "file" and hook.is_file(argument))
    is_loaded = not is_main and hook.module in sys.modules
    spec = None if is_main or is_loaded else find_module(hook)
    if "check" not in hook.modes:
        return
    hook.guard()
    if is_main:
        try_main(hook, main_code(kind, argument))
    elif code := code_of(spec):
        try_module(hook, code)
    elif spec:
        hook.refuse(not_python(hook))


def before_program(kind: str, argument: str) -> None:
    """`kind` is "command", "file", "module" or "stdin". A dry run ends here."""
    # A start script's one-liner only helps the script along.
    if kind in ("command", "stdin") and "main" not in hooks[0].modes:
        return
    finders = set(sys.path_importer_cache)
    for hook in hooks:
        try:
            check(hook, kind, argument)
        except (OSError, SyntaxError, ImportError) as error:
            hook.doubt(str(error))
    # They would remember what their folders held before the program ran.
    for folder in sys.path_importer_cache.keys() - finders:
        del sys.path_importer_cache[folder]
    if "check" in hooks[0].modes:
        os.write(1, PASSED)
        os._exit(0)  # without waiting for threads that an import has started
