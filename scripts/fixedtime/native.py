# SPDX-License-Identifier: MIT
"""Finds and loads the project's shared libraries."""

import ctypes
import functools
import sysconfig
from pathlib import Path

from fixedtime.errors import UserError


def library_path(filename: str) -> Path:
    """The copy that belongs to this package: beside it, in its prefix, or the system's."""
    package = Path(__file__).resolve().parent
    multiarch = sysconfig.get_config_var("MULTIARCH") or ""
    above = package.parent.parent.parent
    folders = [
        package / "lib",
        above / multiarch,
        *(above / multiarch / private for private in ("fixedtime", "jni")),  # Debian's packages
        above,  # PREFIX/lib/fixedtime/python/fixedtime
        package.parent.parent / "build/lib",  # scripts/fixedtime in a checkout
        Path("/usr/lib", multiarch),
    ]
    for folder in folders:
        if (folder / filename).exists():
            return folder / filename
    raise UserError(f"{filename} is not installed beside {package}; run make, or reinstall")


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
