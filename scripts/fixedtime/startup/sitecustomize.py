# SPDX-License-Identifier: MIT
"""Places the python: hooks as an interpreter starts. "fixedtime run" puts it on PYTHONPATH.

Every version of Python must be able to parse this file, if only to refuse.
"""

import os
import sys

# The site module would print an exception and carry on, unprotected.
try:
    if sys.hexversion < 0x03090000:
        raise RuntimeError("that needs CPython 3.9 or later")

    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    _here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [_entry for _entry in sys.path if os.path.abspath(_entry) != _here]
    # By location: the package's neighbours may belong to another version of Python.
    _spec = PathFinder.find_spec("fixedtime", [os.path.dirname(os.path.dirname(_here))])
    if not _spec or not _spec.loader:
        raise RuntimeError("the fixedtime package is incomplete; reinstall it")
    if "fixedtime" not in sys.modules:
        sys.modules["fixedtime"] = module_from_spec(_spec)
        _spec.loader.exec_module(sys.modules["fixedtime"])

    from fixedtime.inprocess import hooks

    hooks.start()
except BaseException as _error:
    sys.stderr.write("fixedtime: cannot place hooks in " + sys.executable + ": ")
    sys.stderr.write(str(getattr(_error, "strerror", None) or _error) + "\n")
    sys.stderr.flush()
    os._exit(2)

# This file has hidden the installation's own.
_spec = PathFinder.find_spec("sitecustomize")
if _spec and _spec.loader:
    sys.modules["sitecustomize"] = module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules["sitecustomize"])
