# SPDX-License-Identifier: MIT
"""Finds and rewrites the drop-ins of 0.1.0, whose check runs a service's files as root."""

import contextlib
import re
from pathlib import Path

from fixedtime.errors import UserError
from fixedtime.files import replace_file
from fixedtime.service import dropin, sandbox, systemd
from fixedtime.service.sandbox import Room
from fixedtime.service.systemd import Service

MEND = "fixedtime enable --upgrade"

# The quotes are optional, as an administrator may have retyped the line.
ROOT_CHECK = re.compile(
    r'^[ \t]*ExecStartPre[ \t]*=[ \t]*"?[+!]+(?P<program>.*?fixedtime[^"\s]*)"?'
    r'[ \t]+"?run"?[ \t]+"?--check"?(?P<arguments>.*)$',
    re.MULTILINE,
)
OWN_CALLS = re.compile(r"^SystemCallFilter=clock_gettime clock_nanosleep .*$", re.MULTILINE)


def _text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def unit_of(path: Path) -> str:
    return path.parent.name.removesuffix(".d")


def outdated() -> list[Path]:
    found = []
    for path in sorted(dropin.UNITS.glob(f"*.service.d/{dropin.NAME}")):
        with contextlib.suppress(OSError):
            if ROOT_CHECK.search(_text(path.read_bytes())):
                found.append(path)
    return found


def warnings() -> list[str]:
    return [
        f"{unit_of(path)} has a drop-in that runs the service's own files as root at each start; "
        f'run "{MEND}"'
        for path in outdated()
    ]


def rewritten(content: bytes, service: Service | None) -> bytes:
    """Changes the check and the list of system calls, and keeps every other line.

    `service` is None where systemd cannot be asked about the unit.
    """
    text = _text(content)
    own_program = systemd.quote(dropin.program())

    def new_check(old: re.Match[str]) -> str:
        if service:
            room = sandbox.room_for_check(service)
        else:
            room = Room.LIGHT if "SystemCallFilter=" in text else Room.FULL
        # Another installation may be too old to have the subcommand.
        if room == Room.FULL and f'"{old["program"]}"' == own_program:
            return f'ExecStartPre={own_program} "prestart"{old["arguments"]}'
        if room == Room.NONE:
            return dropin.NO_CHECK
        return f"ExecStartPre={dropin.light_check(dropin.variables(content))}"

    text = OWN_CALLS.sub(
        lambda old: "SystemCallFilter=" + " ".join(_merged(old[0].partition("=")[2])), text
    )
    return ROOT_CHECK.sub(new_check, text).encode(errors="surrogateescape")


def _merged(calls: str) -> list[str]:
    return list(dict.fromkeys([*sandbox.SYSTEM_CALLS.split(), *calls.split()]))


def rewrite(path: Path) -> None:
    service = None
    with contextlib.suppress(UserError):
        service = Service.show(unit_of(path))
    if service and service["LoadState"] != "loaded":
        service = None
    replace_file(path, rewritten(path.read_bytes(), service))
