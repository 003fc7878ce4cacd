# SPDX-License-Identifier: MIT
"""The conditions of the exclusive level. lib/core/kernel/exclusive.c and pin.c enforce them."""

import os
import re
import resource
from collections.abc import Iterator
from pathlib import Path

from fixedtime.doctor.checks import Check
from fixedtime.system import device, machine

CPUS = Path("/sys/devices/system/cpu")
CAP_IPC_LOCK = 14


def _capable(capability: int) -> bool:
    mask = re.search(r"CapEff:\s*(\w+)", machine.read("/proc/self/status"))
    return bool(mask and int(mask[1], 16) >> capability & 1)


def _limit_mend(name: str, value: str, unit_setting: str) -> tuple[str, ...]:
    line = f"@fixedtime - {name} {value}"
    return (f"echo '{line}' >> /etc/security/limits.d/fixedtime.conf   # a unit: {unit_setting}",)


def priority() -> Check:
    """Tried in a child, since a cgroup or a filter can refuse what the limit grants."""
    child = os.fork()
    if not child:
        try:
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        except OSError:
            os._exit(1)
        os._exit(0)
    ok = os.waitpid(child, 0)[1] == 0
    detail = "SCHED_FIFO is granted" if ok else "SCHED_FIFO is refused"
    return Check("priority", "exclusive", ok, detail, _limit_mend("rtprio", "99", "LimitRTPRIO=99"))


def memory_lock() -> Check:
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    ok = limit == resource.RLIM_INFINITY or _capable(CAP_IPC_LOCK)
    detail = "all memory can be locked" if ok else f"RLIMIT_MEMLOCK is only {limit // 1024} KiB"
    mend = _limit_mend("memlock", "unlimited", "LimitMEMLOCK=infinity")
    return Check("memory lock", "exclusive", ok, detail, mend)


def smt() -> Check:
    lone = [
        cpu
        for cpu in os.sched_getaffinity(0)
        if machine.read(CPUS / f"cpu{cpu}/topology/thread_siblings_list") == str(cpu)
    ]
    detail = f"{len(lone)} CPUs have no sibling that this kernel can see"
    mend = (f"echo off > {CPUS}/smt/control",)
    return Check(
        "SMT", "exclusive", bool(lone), detail if lone else "every CPU has a sibling", mend
    )


def performance_counters() -> Check:
    ok = int(machine.read("/proc/sys/kernel/perf_event_paranoid") or 2) >= 1
    detail = f"users {'cannot' if ok else 'can'} count a whole CPU's events"
    mend = ("sysctl kernel.perf_event_paranoid=2",)
    return Check("performance counters", "exclusive", ok, detail, mend)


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
    yield from (priority(), memory_lock(), smt(), performance_counters(), frequency())
