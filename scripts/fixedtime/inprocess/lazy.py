# SPDX-License-Identifier: MIT
"""Recognises functions whose work runs after their call, and so outside any interval."""

from fixedtime.inprocess.extension import module as _native

LAZY = _native.LAZY
CO_COROUTINE = 0x80
YIELDS = 0x20 | 0x200  # CO_GENERATOR and CO_ASYNC_GENERATOR
LAZY_FLAGS = YIELDS | CO_COROUTINE


def is_lazy(function: object) -> bool:
    """Looks through decorators too, as far as they set `__wrapped__`."""
    if getattr(getattr(function, "__code__", None), "co_flags", 0) & LAZY_FLAGS:
        return True
    inner = getattr(function, "__wrapped__", None)
    return inner is not None and is_lazy(inner)
