# SPDX-License-Identifier: MIT
"""The C headers' structures and constants, which scripts/layouts.py extracts during the build."""

import ctypes
from typing import TYPE_CHECKING, Any

from fixedtime import native

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...


def define(name: str, fields: list[tuple[str, Any]], offsets: list[int], size: int) -> None:
    """Pads each field up to the next, since ctypes knows nothing of _Alignas."""
    padded = []
    for (field, kind), start, end in zip(fields, offsets, [*offsets[1:], size], strict=True):
        padded.append((field, kind))
        if gap := end - start - ctypes.sizeof(kind):
            padded.append((f"_after_{field}", ctypes.c_uint8 * gap))
    globals()[name] = type(name, (ctypes.Structure,), {"_fields_": padded})


def names(prefix: str) -> dict[int, str]:
    """The constants that begin so, by value: the rest of each name, in lower case."""
    found = ((value, name) for name, value in globals().items() if name.startswith(prefix))
    return {value: name.removeprefix(prefix).lower() for value, name in sorted(found)}


# It lies beside the libraries, so it describes the ones that this package will load.
exec(native.library_path("libfixedtime-layouts.py").read_text())
