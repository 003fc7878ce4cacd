# SPDX-License-Identifier: MIT
"""The record of a self-test. It describes the machine, and names no host, user or path."""

import platform
import re
from collections.abc import Collection, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fixedtime import native
from fixedtime.selftest import core, results
from fixedtime.system import machine, pages
from fixedtime.version import version

# Raised when a key goes or changes its meaning, not when one is added.
FORMAT_VERSION = 1
CPUS = Path("/sys/devices/system/cpu")


def describe_machine(cpu: int) -> dict[str, Any]:
    cpuinfo = machine.read("/proc/cpuinfo")
    microcode = re.search(r"^microcode\s*: (\S+)", cpuinfo, re.MULTILINE)
    return {
        "cpu": machine.cpu(),
        "microcode": microcode[1] if microcode else None,
        "virtual": bool(re.search(r"\bhypervisor\b", cpuinfo)),
        "tested_cpu": cpu,
        "siblings": machine.read(CPUS / f"cpu{cpu}/topology/thread_siblings_list"),
        "kernel": platform.release(),
        "mitigations": {p.name: machine.read(p) for p in sorted(CPUS.glob("vulnerabilities/*"))},
        "module": machine.read("/sys/module/fixedtime/version") or None,
        "clock": native.decode(native.core().ft_probe_clock()),
        "load": float(machine.read("/proc/loadavg").partition(" ")[0] or 0),
    }


def build(
    findings: Sequence[results.Finding], described: dict[str, Any], without: Collection[str]
) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "version": version(),
        "date": datetime.now(UTC).date().isoformat(),
        "machine": described,
        "level": pages.LEVELS[core.level()],
        "without": sorted(without),
        "verdict": results.verdict(findings),
        "channels": [asdict(finding) for finding in findings],
    }
