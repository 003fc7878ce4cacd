# SPDX-License-Identifier: MIT
"""Places the python: hooks as an interpreter starts.

The helper runs this file before the site module, with MODES set. Older drop-ins
have its folder on PYTHONPATH instead.

Every version of Python must be able to parse it, if only to refuse.
"""

import os
import sys

# The site module would print an exception and carry on, unprotected.
try:
    if sys.hexversion < 0x03090000:
        raise RuntimeError("that needs CPython 3.9 or later")

    from importlib.machinery import PathFinder

    _here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [_entry for _entry in sys.path if os.path.abspath(_entry) != _here]
    # By location: the package's neighbours may belong to another version of Python.
    _spec = PathFinder.find_spec("fixedtime", [os.path.dirname(os.path.dirname(_here))])
    if not _spec or not _spec.loader:
        raise RuntimeError("the fixedtime package is incomplete; reinstall it")
    if "fixedtime" not in sys.modules:
        # Not through importlib.util, which in some versions imports threading ahead of gevent.
        _package = sys.modules["fixedtime"] = type(sys)("fixedtime")
        vars(_package).update(__spec__=_spec, __file__=_spec.origin, __package__="fixedtime")
        vars(_package).update(__loader__=_spec.loader, __path__=_spec.submodule_search_locations)
        _spec.loader.exec_module(_package)

    from fixedtime.inprocess import watch

    watch.start(globals().get("MODES", "").split(","))
except BaseException as _error:
    sys.stderr.write("fixedtime: cannot place hooks in " + sys.executable + ": ")
    sys.stderr.write(str(getattr(_error, "strerror", None) or _error) + "\n")
    sys.stderr.flush()
    os._exit(2)

# On PYTHONPATH, this file has hidden the installation's own.
if __name__ == "sitecustomize":
    from importlib.util import module_from_spec

    _spec = PathFinder.find_spec("sitecustomize")
    if _spec and _spec.loader:
        sys.modules["sitecustomize"] = module_from_spec(_spec)
        _spec.loader.exec_module(sys.modules["sitecustomize"])
