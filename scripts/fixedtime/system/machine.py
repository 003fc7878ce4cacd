# SPDX-License-Identifier: MIT
"""Facts about this machine, from /proc and /sys."""

import re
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
