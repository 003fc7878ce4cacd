# SPDX-License-Identifier: MIT
"""Finds the project's shared libraries.

Hooks start before the site module has set up a virtual environment. So this must
not import sysconfig, which would remember the wrong prefix for the program.
"""

import os
import sys


def find(filename: str) -> str:
    """The copy that belongs to this package: beside it, in its prefix, or the system's."""
    package = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
    multiarch = getattr(sys.implementation, "_multiarch", "")
    folders = [
        "lib",
        f"../../../{multiarch}",
        f"../../../{multiarch}/fixedtime",  # Debian's packages
        f"../../../{multiarch}/jni",
        "../../..",  # PREFIX/lib/fixedtime/python/fixedtime
        "../../build/lib",  # scripts/fixedtime in a checkout
        f"/usr/lib/{multiarch}",
    ]
    for folder in folders:
        path = os.path.normpath(os.path.join(package, folder, filename))
        if os.path.exists(path):
            return path
    raise FileNotFoundError(f"{filename} is not installed beside {package}; run make, or reinstall")
