# SPDX-License-Identifier: MIT
"""Loads the extension module, which is installed with the other native libraries."""

import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec

from fixedtime.inprocess import libraries

__all__ = ["module"]

TYPE_CHECKING = False  # type checkers take it as true, and "import typing" is slow
if TYPE_CHECKING:
    from fixedtime import _native as module
else:
    # Its objects are laid out differently, so the module would crash as it loads.
    if "t" in sys.abiflags:
        raise ImportError(
            "a free-threaded CPython cannot load extensions of the stable ABI, as fixedtime's "
            "is; use a build with the GIL"
        )
    try:
        _path = libraries.find("libfixedtime-python.so")
    except FileNotFoundError as error:
        raise ImportError(f"{error} (building it needs python3-dev)") from None
    _loader = ExtensionFileLoader("fixedtime._native", _path)
    module = _loader.create_module(ModuleSpec(_loader.name, _loader, origin=_path))
