# SPDX-License-Identifier: MIT
"""Places the python: hooks as an interpreter starts.

The helper runs this file before the site module, with MODES set. The drop-ins of
0.1.0 have its folder on PYTHONPATH instead, so it keeps its name in order to stop them.

Every version of Python must be able to parse it, if only to refuse.
"""

import os
import sys

# The site module would print an exception and carry on, unprotected.
try:
    if sys.hexversion < 0x03090000:
        raise RuntimeError("that needs CPython 3.9 or later")

    if __name__ == "sitecustomize":
        raise RuntimeError('its drop-in is of an earlier version; run "fixedtime enable --upgrade"')

    from importlib.machinery import PathFinder

    _here = os.path.dirname(os.path.abspath(__file__))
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

    watch.start(globals()["MODES"].split(","))
except BaseException as _error:
    sys.stderr.write("fixedtime: cannot place hooks in " + sys.executable + ": ")
    sys.stderr.write(str(getattr(_error, "strerror", None) or _error) + "\n")
    sys.stderr.flush()
    os._exit(2)
