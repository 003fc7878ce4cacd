# SPDX-License-Identifier: MIT
"""Names a Python function as a hook would. The tracer runs this text in the traced interpreter.

It runs on Python 3.9 and up, and imports nothing of fixedtime.
"""

from __future__ import annotations

import os
import threading
from types import FrameType

CO_COROUTINE = 0x80
LAZY = 0x20 | 0x100 | 0x200  # a generator's body runs after its call has returned
UNHOOKABLE, STANDARD, COROUTINE = "!", "~", "@"  # before a name
STANDARD_FOLDER = os.path.dirname(threading.__file__) + os.sep


def describe(frame: FrameType) -> bytes:
    """MODULE:QUALIFIED.NAME, or nothing for the import machinery."""
    code, names = frame.f_code, frame.f_globals
    if code.co_filename.startswith("<frozen importlib"):
        return b""
    module = getattr(names.get("__spec__"), "name", None) or names.get("__name__")
    path = getattr(code, "co_qualname", code.co_name).replace(".<locals>", "")
    is_named = isinstance(module, str) and "<" not in path and path.partition(".")[0] in names
    mark = "" if is_named and not code.co_flags & LAZY else UNHOOKABLE
    file = code.co_filename
    if file.startswith(("<frozen ", STANDARD_FOLDER)) and "-packages/" not in file:
        mark = mark or STANDARD
    if code.co_flags & CO_COROUTINE:
        mark = mark or COROUTINE
    return f"{mark}{module}:{path}".encode(errors="backslashreplace")


if "follow_thread" in globals():
    threading.setprofile(globals()["follow_thread"])
