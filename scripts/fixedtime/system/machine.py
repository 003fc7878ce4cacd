# SPDX-License-Identifier: MIT
"""Facts about this machine, from /proc and /sys, and a choice among its CPUs."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path


def read(path: str | Path) -> str:
    """A file's text, or nothing if this kernel lacks it or hides it."""
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return ""


def cpu() -> str:
    """Names the CPU closely enough to tell whether a budget still applies. Safe in a policy."""
    fields = dict(re.findall(r"^(.*?)\s*: (.*)$", read("/proc/cpuinfo").split("\n\n")[0], re.M))
    name = f"{fields.get('model name')} ({fields.get('cpu family')}/{fields.get('model')})"
    return " ".join(re.sub(r"[#;]", " ", name).split())


@contextlib.contextmanager
def on_cpus(cpus: set[int]) -> Iterator[None]:
    """Keeps this thread on `cpus` for the block, and so all that it starts."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
