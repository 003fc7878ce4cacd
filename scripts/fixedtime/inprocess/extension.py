# SPDX-License-Identifier: MIT
"""Loads the extension module, which is installed with the other native libraries."""

import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec

from fixedtime.inprocess import libraries

__all__ = ["module"]

NEWEST_TESTED = (3, 14)

TYPE_CHECKING = False  # type checkers take it as true, and "import typing" is slow
if TYPE_CHECKING:
    from fixedtime import _native as module
else:
    # lib/python/gil.c writes to CPython's private state, which any version may lay out anew.
    if sys.version_info[:2] > NEWEST_TESTED:
        raise ImportError(
            "fixedtime is tested only up to CPython {}.{}; ".format(*NEWEST_TESTED)
            + "use that, or a newer fixedtime"
        )
    # Its objects are laid out differently, so the module would crash as it loads.
    if "t" in sys.abiflags:
        raise ImportError("fixedtime cannot run in a free-threaded CPython; use one with the GIL")
    try:
        _path = libraries.find("libfixedtime-python.so")
    except FileNotFoundError as error:
        raise ImportError(f"{error} (building it needs python3-dev)") from None
    _loader = ExtensionFileLoader("fixedtime._native", _path)
    module = _loader.create_module(ModuleSpec(_loader.name, _loader, origin=_path))
    _loader.exec_module(module)
    os.register_at_fork(before=module.before_fork, after_in_child=module.after_fork)
