# SPDX-License-Identifier: MIT
"""Finds a def in a module's code, and guards it before the module runs.

Every function that the def ever makes is then guarded from its birth, whichever
decorator, table or closure gets it.
"""

from __future__ import annotations

import dis
from types import CodeType

from fixedtime.inprocess import guards
from fixedtime.inprocess.extension import module as _native
from fixedtime.inprocess.lazy import LAZY, YIELDS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

CO_OPTIMIZED = 0x1  # set for a function, and not for the body of a class


class UnfitError(Exception):
    """The name stands for something that cannot be protected."""


def find(code: CodeType, names: Sequence[str]) -> Iterator[list[int]]:
    """For each def of that name, the indexes that lead to it through the constants."""
    for index, each in enumerate(code.co_consts):
        if not isinstance(each, CodeType):
            continue
        is_named = each.co_name == names[0]
        # A forwarder bears the name of the code in it, and a generic's wrapper does not.
        if each.co_name.startswith("<generic") or (is_named and guards.is_forwarder(each)):
            yield from ([index, *path] for path in find(each, names))
        elif is_named and names[1:]:
            yield from ([index, *path] for path in find(each, names[1:]))
        elif is_named and each.co_flags & YIELDS:
            raise UnfitError(f"it {LAZY}")
        elif is_named and each.co_flags & CO_OPTIMIZED:
            yield [index]


def rewritten(code: CodeType, path: Sequence[int], guard: object) -> CodeType:
    if guards.is_guarded(code, guard):
        return code
    if not path:
        return guards.forwarder(code, guard)
    constants = list(code.co_consts)
    constants[path[0]] = rewritten(constants[path[0]], path[1:], guard)
    return code.replace(co_consts=tuple(constants))


def guard_at(module: CodeType, path: Sequence[int], guard: object) -> None:
    constants = module.co_consts
    _native.replace_item(constants, path[0], rewritten(constants[path[0]], path[1:], guard))


def bindings(code: CodeType, names: Sequence[str]) -> list[int]:
    """The offsets of the instructions that may bind the name, in a module's top level."""
    return [
        step.offset
        for step in dis.get_instructions(code)
        if (step.opname in ("STORE_NAME", "STORE_GLOBAL") and step.argval == names[0])
        or (step.opname == "STORE_ATTR" and step.argval in names[1:])
        or step.opname == "IMPORT_STAR"
        or step.argrepr == "INTRINSIC_IMPORT_STAR"
    ]


def mentions(code: CodeType, name: str) -> bool:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return name in code.co_names or any(mentions(each, name) for each in inner)
