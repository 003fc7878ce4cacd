# SPDX-License-Identifier: MIT
"""Tells whether code that is about to run is a hook's module, whatever name its loader gave it."""

from __future__ import annotations

import os
import sys

from fixedtime.inprocess import check, definitions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType

    from fixedtime.inprocess.hook import Hook

# The files that the program has opened, and that could be a hook's module.
opened: dict[Hook, set[str]] = {}


def note_opened(hook: Hook, path: object) -> None:
    if isinstance(path, (str, bytes, os.PathLike)):
        name = os.fsdecode(path)
        if name.endswith((".py", ".wsgi")) and hook.is_file(name):
            opened.setdefault(hook, set()).add(os.path.abspath(name))


def names_in(path: str) -> tuple[str, ...]:
    try:
        with open(path, "rb") as source:
            return compile(source.read(), path, "exec", dont_inherit=True).co_names
    except (OSError, SyntaxError, ValueError):
        return ()


def is_nameless(code: CodeType) -> bool:
    """Whether it was compiled from a string, with no file's name."""
    return code.co_filename.startswith("<") and not code.co_filename.startswith("<frozen ")


def is_from_its_file(hook: Hook, code: CodeType) -> bool:
    """Another package's module may well have the same file name."""
    if is_nameless(code) or not hook.is_file(code.co_filename):
        return False
    try:
        spec = getattr(sys.modules.get(hook.module), "__spec__", None) or check.locate(hook.module)
        return not spec or not spec.origin or os.path.samefile(spec.origin, code.co_filename)
    except (OSError, ImportError):
        return True


def binds(hook: Hook, code: CodeType) -> bool:
    return hook.names[0] in code.co_names and bool(definitions.bindings(code, hook.names))


def is_module(hook: Hook, frame: FrameType) -> bool:
    """Whether the top level that `frame` runs is the module's, and so must define the name."""
    code, names = frame.f_code, frame.f_globals
    if is_nameless(code) and frame.f_back:
        paths = list(opened.get(hook, ())) if binds(hook, code) else []
        return any(names_in(path) == code.co_names for path in paths)
    if hook.is_named_by(names):
        return True
    if names.get("__package__"):
        return is_from_its_file(hook, code) and binds(hook, code)
    if hook.is_file(str(names.get("__file__"))):
        return True
    # A tool may compile a mere expression under the file's name, once the module has run.
    return hook.is_file(code.co_filename) and (binds(hook, code) or not hook.is_live)


def adds_to_module(hook: Hook, frame: FrameType) -> bool:
    """exec() of a string borrows a module's globals, and may or may not define the name there."""
    return hook.is_named_by(frame.f_globals) and binds(hook, frame.f_code)
