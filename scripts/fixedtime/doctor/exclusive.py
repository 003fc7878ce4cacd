# SPDX-License-Identifier: MIT
"""The conditions of the exclusive level. The library, which enforces them, says which hold."""

from collections.abc import Iterator
from pathlib import Path

from fixedtime import native
from fixedtime.doctor.checks import Check
from fixedtime.system import device

CPUS = Path("/sys/devices/system/cpu")


def _limit_mend(name: str, value: str, unit_setting: str) -> str:
    line = f"@fixedtime - {name} {value}"
    return f"echo '{line}' >> /etc/security/limits.d/fixedtime.conf   # a unit: {unit_setting}"


# By the names that ft_probe_exclusive() takes: what to say if it holds, and the mend if not.
CONDITIONS = {
    "priority": ("SCHED_FIFO is granted", _limit_mend("rtprio", "99", "LimitRTPRIO=99")),
    "memory lock": (
        "all memory can be locked",
        _limit_mend("memlock", "unlimited", "LimitMEMLOCK=infinity"),
    ),
    "SMT": ("a CPU has no sibling that this kernel can see", f"echo off > {CPUS}/smt/control"),
    "performance counters": (
        "users cannot count a whole CPU's events",
        "sysctl kernel.perf_event_paranoid=2",
    ),
}


def condition(name: str) -> Check:
    holds, mend = CONDITIONS[name]
    ok = native.core().ft_probe_exclusive(name.encode()) == 0
    detail = holds if ok else native.last_error().partition(";")[0]
    return Check(name, "exclusive", ok, detail, (mend,))


def frequency() -> Check:
    info = device.info()
    if not (info and info.features & device.FEATURE_EXCLUSIVE):
        detail = "only the module can hold them"
        return Check(
            "frequency and idle state", "exclusive", False, detail, ("modprobe fixedtime",)
        )
    detail = "the module holds both"
    if not any(CPUS.glob("cpufreq/policy*")):
        detail = "the module holds the idle state; this kernel does not control the frequency"
    return Check("frequency and idle state", "exclusive", True, detail)


def run_all() -> Iterator[Check]:
    yield from (*map(condition, CONDITIONS), frequency())
