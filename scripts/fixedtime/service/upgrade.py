# SPDX-License-Identifier: MIT
"""Finds the drop-ins of earlier versions, and rewrites them.

Those of 0.1.0 run their check as root, and may carry python: and java: hooks in the
runtime's own variables. Any earlier one may allow too few system calls.
"""

import contextlib
import re
from pathlib import Path

from fixedtime import launch
from fixedtime.errors import UserError
from fixedtime.files import replace_file
from fixedtime.launch import runtimes
from fixedtime.service import dropin, sandbox, systemd
from fixedtime.service.sandbox import Room
from fixedtime.service.systemd import Service

MEND = "fixedtime enable --upgrade"
UNIT_FOLDERS = ("/run/systemd/system", "/usr/local/lib/systemd/system", "/lib/systemd/system")

# The quotes are optional, as an administrator may have retyped the line.
ROOT_CHECK = re.compile(
    r'^[ \t]*ExecStartPre[ \t]*=[ \t]*"?[+!]+(?P<program>.*?fixedtime[^"\s]*)"?'
    r'[ \t]+"?run"?[ \t]+"?--check"?(?P<arguments>.*)$',
    re.MULTILINE,
)
OWN_CALLS = re.compile(r"^SystemCallFilter=(clock_gettime clock_nanosleep .*)$", re.MULTILINE)
# A line that sets a runtime's variable to our part, and then to what the unit had itself.
# In one of Java's options, \x27 is a quote.
CARRIERS = {
    "python": re.compile(
        r'^(Environment="?PYTHONPATH=)[^:\n]*/fixedtime/startup:?(.*\n?)', re.MULTILINE
    ),
    "java": re.compile(
        r'^(Environment="?JAVA_TOOL_OPTIONS=)(?:\\x27)?-javaagent:.*?/fixedtime-agent\.jar'
        r".*?/libfixedtime-jni\.so(?:\\x27)? ?(.*\n?)",
        re.MULTILINE,
    ),
}
LIGHT_CHECK = re.compile(r'^ExecStartPre=/usr/bin/expr .*fixedtime"$', re.MULTILINE)


def _text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def unit_of(path: Path) -> str:
    return path.parent.name.removesuffix(".d")


def is_outdated(content: bytes) -> bool:
    text = _text(content)
    patterns = ROOT_CHECK, *CARRIERS.values()
    return any(pattern.search(text) for pattern in patterns) or _with_calls(text) != text


def outdated() -> list[Path]:
    found = []
    for path in sorted(dropin.UNITS.glob(f"*.service.d/{dropin.NAME}")):
        with contextlib.suppress(OSError):
            if is_outdated(path.read_bytes()):
                found.append(path)
    return found


def warnings() -> list[str]:
    return [
        f'{unit_of(path)} has a drop-in of an earlier version, and may not start; run "{MEND}"'
        for path in outdated()
    ]


def _with_calls(text: str) -> str:
    def merged(old: re.Match[str]) -> str:
        lacking = [call for call in sandbox.SYSTEM_CALLS.split() if call not in old[1].split()]
        return " ".join([old[0], *lacking])

    return OWN_CALLS.sub(merged, text)


def _with_own_check(text: str, service: Service | None) -> str:
    own_program = systemd.quote(dropin.program())

    def new_check(old: re.Match[str]) -> str:
        if service:
            room = sandbox.room_for_check(service)
        else:
            room = Room.LIGHT if "SystemCallFilter=" in text else Room.FULL
        # Another installation may be too old to have the subcommand.
        if room == Room.FULL and f'"{old["program"]}"' == own_program:
            return f'ExecStartPre={own_program} "prestart"{old["arguments"]}'
        return dropin.NO_CHECK if room == Room.NONE else f"ExecStartPre={dropin.LIGHT_CHECK}"

    return ROOT_CHECK.sub(new_check, text)


def _own_preloads(unit: str, service: Service | None) -> str:
    """The unit's LD_PRELOAD, which the drop-in's will replace. Only systemd can tell it."""
    if service:
        return service.environment.get("LD_PRELOAD", "")
    names = unit, re.sub("@.*", "@.service", unit), "service"
    for folder in dropin.UNITS, *map(Path, UNIT_FOLDERS):
        for name in names:
            for path in [folder / name, *(folder / f"{name}.d").glob("*.conf")]:
                if path.is_file() and b"LD_PRELOAD=" in path.read_bytes():
                    raise UserError(
                        f"{unit} keeps its old drop-in, since {path} sets LD_PRELOAD and "
                        f'systemd cannot be asked for its value; run "{MEND}" under systemd'
                    )
    return ""


def _with_helper(text: str, unit: str, service: Service | None) -> str:
    """Moves the python: and java: hooks from their runtimes' variables to the helper."""
    carried = [runtime for runtime, line in CARRIERS.items() if line.search(text)]
    if not carried:
        return text
    added = runtimes.files(carried)
    if not re.search('^Environment="?LD_PRELOAD=', text, re.MULTILINE):
        added["LD_PRELOAD"] = launch.with_helper(_own_preloads(unit, service))
    for line in CARRIERS.values():
        text = line.sub(lambda old: old[1] + old[2] if old[2].strip('"\n') else "", text)
    text = text.replace("[Service]", "\n".join(["[Service]", *dropin.settings(added)]), 1)
    return LIGHT_CHECK.sub(f"ExecStartPre={dropin.LIGHT_CHECK}", text)


def rewritten(content: bytes, unit: str, service: Service | None) -> bytes:
    """Keeps every line that need not change. `service` is None if systemd cannot be asked."""
    text = _with_own_check(_with_calls(_text(content)), service)
    return _with_helper(text, unit, service).encode(errors="surrogateescape")


def rewrite(path: Path) -> None:
    service = None
    with contextlib.suppress(UserError):
        service = Service.show(unit_of(path))
    if service and service["LoadState"] != "loaded":
        service = None
    replace_file(path, rewritten(path.read_bytes(), unit_of(path), service))
