# SPDX-License-Identifier: MIT
"""What a policy needs of a unit's sandbox, and which check can run inside that."""

import contextlib
import enum
import grp
from collections.abc import Iterable
from pathlib import Path

from fixedtime.errors import UserError
from fixedtime.policy import Section
from fixedtime.service.systemd import Service

DEVICE = "/dev/fixedtime"
GROUP = "fixedtime"
TOP_PRIORITY = 99

# What the library calls beyond the needs of the dynamic loader; fixedtime(1) lists them.
LIBRARY_CALLS = (
    "clock_gettime clock_nanosleep fcntl ftruncate futex getcwd geteuid getrandom getrusage ioctl "
    "madvise memfd_create prctl prlimit64 readlink shmat shmctl shmget sigaltstack"
)
# What the helper adds, to look at the next program and to write a message with no SIGPIPE.
HELPER_CALLS = (
    "access getegid getgid getpid getuid getxattr pread64 rt_sigpending rt_sigprocmask "
    "rt_sigtimedwait statfs"
)
SYSTEM_CALLS = f"{LIBRARY_CALLS} {HELPER_CALLS}"
SYSTEM_CALLS_FOR = {
    "pin": "capget getcpu sched_getaffinity sched_getparam sched_getscheduler sched_setaffinity "
    "sched_setscheduler",
    "exclusive": "mlockall munlock",
    "coroutines": "timerfd_create timerfd_settime",
    "reply": "getpeername getsockname getsockopt",
    "constant-trace": "clone clone3 getcpu rseq rt_sigaction rt_sigprocmask sched_setaffinity "
    "set_robust_list",
}

# Settings that show a service empty folders in place of these.
HIDDEN_BY = {"PrivateTmp": ("/tmp", "/var/tmp"), "ProtectHome": ("/home", "/root", "/run/user")}

# What "fixedtime prestart" calls beyond SYSTEM_CALLS and what systemd always allows.
CHECK_CALLS = (
    "close close_range dup2 epoll_create1 fstat getdents64 lseek mkdir newfstatat openat pipe2 "
    "poll read rename rt_sigaction sysinfo uname vfork wait4 write writev"
)
LEAVING_ROOT_CALLS = "connect setgid setgroups setuid socket"

# Under these, the unit may be unable to execute any program but its own.
CONFINING = ("NoExecPaths", "RootDirectory", "RootImage", "AppArmorProfile", "SELinuxContext")
# Enough for an interpreter and its dry run.
LEAST = {"TasksMax": 4, "LimitNPROCSoft": 4, "MemoryMax": 64 << 20, "LimitASSoft": 256 << 20}


class Room(enum.Enum):
    """For a check before each start."""

    FULL = enum.auto()
    LIGHT = enum.auto()  # for a small program, which looks at one variable
    NONE = enum.auto()


def room_for_check(service: Service) -> Room:
    # That setting runs every command but ExecStart= as root, and outside the sandbox.
    if service.permissions_start_only or any(map(service.is_set, CONFINING)):
        return Room.NONE
    is_root = service["User"] in ("", "0", "root") and not service.is_set("DynamicUser")
    calls = set(CHECK_CALLS.split() + LEAVING_ROOT_CALLS.split() * is_root)
    listed = {call.partition(":")[0] for call in service["SystemCallFilter"].lstrip("~").split()}
    denied = calls & listed if service["SystemCallFilter"].startswith("~") else calls - listed
    is_small = any(service[key].isdigit() and int(service[key]) < LEAST[key] for key in LEAST)
    # The unit's user may be unable to read a program that is started with more privilege.
    if (listed and denied) or is_small or service.starts_privileged:
        return Room.LIGHT
    return Room.FULL


def needs_of(sections: Iterable[Section]) -> set[str]:
    """The keys of SYSTEM_CALLS_FOR that a policy uses."""
    needs = set()
    for section in sections:
        if section.require == "exclusive":
            needs |= {"exclusive", "pin"}
        if section.get("pin"):
            needs.add("pin")
        if any(hook.startswith("python:") for hook in section.hooks):
            needs.add("coroutines")
        if section.get("until") == "reply":
            needs.add("reply")
        if section.get("mode") == "constant-trace":
            needs.add("constant-trace")
    return needs


def check(service: Service, needed: list[Path], needs: set[str]) -> None:
    if "pin" in needs and service.is_set("RestrictRealtime"):
        raise UserError(
            f"{service.name} sets RestrictRealtime=yes, which refuses the priority that pin and "
            f'exclusive take; set it to no with "systemctl edit {service.name}"'
        )
    if "exclusive" in needs and service["ProcSubset"] == "pid":
        raise UserError(
            f"{service.name} sets ProcSubset=pid, which hides a setting that exclusive must "
            f'check; set it to all with "systemctl edit {service.name}"'
        )
    if service.is_set("MemoryDenyWriteExecute"):
        raise UserError(
            f"{service.name} sets MemoryDenyWriteExecute=yes, which refuses the patch; set it to "
            f'no with "systemctl edit {service.name}", or call libfixedtime from the source'
        )
    for setting, folders in HIDDEN_BY.items():
        if not service.is_set(setting) or service[setting] == "read-only":
            continue
        for path in needed:
            if any(path.resolve().is_relative_to(folder) for folder in folders):
                raise UserError(
                    f"{service.name} sets {setting}={service[setting]}, which hides {path} from "
                    "it; keep policies in /etc/fixedtime, and install fixedtime under /usr"
                )


def access(service: Service, needs: set[str]) -> list[str]:
    """The settings that keep the service's sandbox from lowering its level or killing it."""
    lines = []
    with contextlib.suppress(KeyError):
        lines.append(f"SupplementaryGroups={grp.getgrnam(GROUP).gr_name}")
    if service.is_set("PrivateDevices"):
        lines.append(f"BindPaths=-{DEVICE}")
    # On a service with no device list, this line would forbid every other device.
    if service["DevicePolicy"] != "auto" or service.is_set("DeviceAllow"):
        lines.append(f"DeviceAllow={DEVICE} rw")
    if service.is_set("SystemCallFilter"):
        lines.append(f"SystemCallFilter={SYSTEM_CALLS}")
        lines += [f"SystemCallFilter={SYSTEM_CALLS_FOR[need]}" for need in sorted(needs)]
    # A priority that the unit grants already, or that an earlier drop-in did, is kept.
    if "pin" in needs:
        granted = service["LimitRTPRIOSoft"] if service["LimitRTPRIOSoft"] != "0" else ""
        lines.append(f"LimitRTPRIO={granted or TOP_PRIORITY}")
    if "exclusive" in needs:
        lines.append("LimitMEMLOCK=infinity")
    return lines
