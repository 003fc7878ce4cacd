# SPDX-License-Identifier: MIT
"""A service that keeps timing a native call and a Python call, and writes the seconds to a file."""

import ctypes
import shlex
import sys
import time
from pathlib import Path
from timeit import timeit

CALLS = {"native": lambda: ctypes.CDLL(None).a64l(b"a"), "python": lambda: shlex.join([])}

report = Path(sys.argv[1])
draft = report.with_suffix(".new")
while True:
    draft.write_text("".join(f"{name} {timeit(call, number=1)}\n" for name, call in CALLS.items()))
    draft.replace(report)
    time.sleep(1)
