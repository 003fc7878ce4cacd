# SPDX-License-Identifier: MIT
"""Finds and loads the project's shared libraries."""

import ctypes
import functools
from pathlib import Path

from fixedtime.errors import UserError
from fixedtime.inprocess import libraries


def library_path(filename: str) -> Path:
    """The copy that belongs to this package: beside it, in its prefix, or the system's."""
    try:
        return Path(libraries.find(filename))
    except FileNotFoundError as error:
        raise UserError(str(error)) from None


@functools.cache
def core() -> ctypes.CDLL:
    library = ctypes.CDLL(str(library_path("libfixedtime.so.1")))
    library.fixed_time_error.restype = ctypes.c_char_p
    library.ft_probe_clock.restype = ctypes.c_char_p
    library.ft_probe_stalls.restype = ctypes.c_size_t
    library.ft_probe_stalls.argtypes = [ctypes.c_uint64, ctypes.c_void_p, ctypes.c_size_t]
    return library


def decode(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


def last_error() -> str:
    return decode(core().fixed_time_error())
