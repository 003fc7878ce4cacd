# SPDX-License-Identifier: MIT
"""The systemd drop-in that protects a service: what it says, and how it is put in place."""

import contextlib
import grp
import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from fixedtime.errors import UserError
from fixedtime.files import replace_file
from fixedtime.policy import Section
from fixedtime.service import systemd
from fixedtime.service.systemd import Service, quote

HEADER = '# Written by "fixedtime enable"; "fixedtime disable" removes it.\n'
DEVICE = "/dev/fixedtime"
GROUP = "fixedtime"
TOP_PRIORITY = 99

# What the helper and the library call beyond the needs of the dynamic loader; see docs/library.md.
SYSTEM_CALLS = (
    "clock_gettime clock_nanosleep fcntl ftruncate futex getcwd geteuid getrandom ioctl madvise "
    "memfd_create prlimit64 readlink sigaltstack"
)
SYSTEM_CALLS_FOR = {
    "pin": "capget getcpu sched_getaffinity sched_getparam sched_getscheduler sched_setaffinity "
    "sched_setscheduler",
    "exclusive": "mlockall munlock prctl",
    "constant-trace": "clone clone3 getcpu rseq rt_sigaction rt_sigprocmask sched_setaffinity "
    "set_robust_list",
}

# Settings that show a service empty folders in place of these.
HIDDEN_BY = {"PrivateTmp": ("/tmp", "/var/tmp"), "ProtectHome": ("/home", "/root", "/run/user")}


def path_of(service: Service) -> Path:
    """Drop-ins apply in the order of their names, and the last Environment= wins."""
    return Path("/etc/systemd/system", f"{service.name}.d", "zz-fixedtime.conf")


def read(service: Service) -> bytes | None:
    path = path_of(service)
    if not path.exists():
        return None
    content = path.read_bytes()
    if not content.startswith(HEADER.encode()):
        raise UserError(f"{path} was not written by fixedtime; move it away first")
    return content


def variables(content: bytes) -> list[str]:
    return re.findall(r'^Environment="(\w+)=', content.decode(errors="replace"), re.MULTILINE)


def install(service: Service, content: bytes | None) -> None:
    """Writes the drop-in in one step, or removes it, and has systemd read it."""
    path = path_of(service)
    if content is None:
        path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            path.parent.rmdir()
    else:
        path.parent.mkdir(exist_ok=True)
        replace_file(path, content)
    systemd.systemctl("daemon-reload")


def check_root(command: str) -> None:
    if os.geteuid():
        raise UserError(f"{command} changes a system service; run it as root")


def needs_of(sections: Iterable[Section]) -> set[str]:
    """The keys of SYSTEM_CALLS_FOR that a policy uses."""
    needs = set()
    for section in sections:
        if section.require == "exclusive":
            needs |= {"exclusive", "pin"}
        if section.get("pin"):
            needs.add("pin")
        if section.get("mode") == "constant-trace":
            needs.add("constant-trace")
    return needs


def check_sandbox(service: Service, needed: list[Path], needs: set[str]) -> None:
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


def render(service: Service, env: Mapping[str, str], policy: Path, needs: set[str]) -> bytes:
    """`env` holds the variables to set."""
    check = [str(Path(sys.argv[0]).resolve()), "run", "--check", "--policy", str(policy), "--"]
    lines = [
        "[Service]",
        *(f"Environment={quote(f'{name}={value}')}" for name, value in env.items()),
        *access(service, needs),
        "# After an upgrade that breaks a hook, the service stops rather than run unprotected.",
        f"ExecStartPre={systemd.quote_command(check + service.command)}",
    ]
    return (HEADER + "\n".join(lines) + "\n").encode()
