# SPDX-License-Identifier: MIT
"""Loads the extension module, which is installed with the other native libraries."""

import importlib.util
from typing import TYPE_CHECKING

from fixedtime import native
from fixedtime.errors import UserError

__all__ = ["module"]

if TYPE_CHECKING:
    from fixedtime import _native as module
else:
    try:
        _path = native.library_path("libfixedtime-python.so")
    except UserError as error:
        raise ImportError(f"{error} (building it needs python3-dev)") from None
    _spec = importlib.util.spec_from_file_location("fixedtime._native", _path)
    module = importlib.util.module_from_spec(_spec)
