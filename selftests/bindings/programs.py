# SPDX-License-Identifier: MIT
"""What the tests of the bindings share."""

import os
import re
import textwrap
from pathlib import Path

import numpy as np

from harness.hooking import BUDGET_NS, hook_policy
from harness.support import BUILD, PROGRAMS, fixedtime, run

HERE = Path(__file__).resolve().parent
PYTHON = "/usr/bin/python3"
WITH_BINDING = {"PYTHONPATH": BUILD / "lib/fixedtime/python"}

JAR = BUILD / "share/java/fixedtime.jar"
SUBJECTS = PROGRAMS / "bindings.jar"
JAVA = ["/usr/lib/jvm/default-java/bin/java", "-XX:+UseSerialGC"]
CLASS_PATH = f"{SUBJECTS}:{JAR}:/usr/share/java/bcprov.jar"

# Prints whether each call of a script took the budget. A lower bound holds under any load.
PADDED = f"""
import time
def padded(function, *args, **kwargs):
    start = time.monotonic_ns()
    try:
        result = function(*args, **kwargs)
    except ValueError as error:
        result = error
    assert time.monotonic_ns() - start >= {BUDGET_NS}, "not padded"
    return result
"""


def other_pythons():
    """Every CPython that pyenv has, if it is installed."""
    root = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    paths = root.glob("versions/[23].*/bin/python")
    return {tuple(map(int, re.findall(r"\d+", path.parts[-3])[:2])): path for path in paths}


def write_files(folder, **sources):
    """Writes Python modules; "a__b" becomes a/b.py. They may import padded() from `timer`."""
    for name, source in {"timer": PADDED, **sources}.items():
        path = folder / (name.replace("__", "/").replace("/init", "/__init__") + ".py")
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(source))


def run_hooked(folder, hooks, *command, extra="", **options):
    policy = hook_policy(folder, *hooks.split(), extra=extra)
    return fixedtime("run", "--policy", policy, "--", *command, cwd=folder, **options)


def assert_refused(result, cause):
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def rows_of(*command, processes=2, **options):
    """The classes and times that fresh processes print as "class,ns" rows."""
    lines = [run(*command, **options).stdout.splitlines()[1:] for _ in range(processes)]
    return np.vstack([np.loadtxt(each, np.int64, delimiter=",") for each in lines]).T
