# SPDX-License-Identifier: MIT
"""Asks systemd about a service, restarts it, and quotes text for its unit files."""

import codecs
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from fixedtime.errors import UserError

UNIT_NAME = re.compile(r"[A-Za-z0-9:_@\\][A-Za-z0-9:_.@\\-]{0,246}")
EXEC_START = re.compile(r"\{ path=(.*?) ; argv\[\]=(.*?) ; ignore_errors=")
SHOWN_WORD = re.compile(r'"((?:\\.|[^"\\])*)"|(\S+)', re.ASCII)
PERMISSIONS_START_ONLY = re.compile(r"^\s*PermissionsStartOnly\s*=\s*(\S*)", re.MULTILINE)
CGROUP_ROOTS = (Path("/sys/fs/cgroup"), Path("/sys/fs/cgroup/systemd"))


def is_running() -> bool:
    return Path("/run/systemd/system").is_dir()


def systemctl(*arguments: str) -> str:
    if not is_running():
        raise UserError('systemd is not running here; start the service with "fixedtime run"')
    result = subprocess.run(
        ["systemctl", "--no-ask-password", *arguments],
        capture_output=True,
        text=True,
        errors="surrogateescape",
    )
    if result.returncode:
        cause = " ".join(result.stderr.split()).rstrip(".")
        raise UserError(f"systemctl {arguments[0]} failed: {cause}")
    return result.stdout


def refusal(name: str, since: float) -> str | None:
    """The last message that fixedtime has left in a unit's journal since a time of day."""
    subprocess.run(["journalctl", "--sync"], capture_output=True)
    command = ["journalctl", f"--unit={name}", f"--since=@{since:.6f}", "--output=cat"]
    log = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
    messages = re.findall("^fixedtime: (.*)", log, re.MULTILINE)
    return "".join(filter(str.isprintable, messages[-1])) if messages else None


def service_name(name: str) -> str:
    if not UNIT_NAME.fullmatch(name):
        raise UserError(f"{name!r} is not the name of a unit; write one like nginx.service")
    return name.removesuffix(".service") + ".service"


def quote(word: str) -> str:
    """One word of a setting, in which no character and no %-specifier is special."""
    plain = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b"\"'\\" else f"\\x{byte:02x}"
        for byte in word.encode(errors="surrogateescape")
    )
    return '"' + plain.replace("%", "%%") + '"'


def quote_command(words: list[str]) -> str:
    """A command line, in whose arguments $ is special too."""
    arguments = (quote(word.replace("$", "$$")) for word in words[1:])
    return " ".join([quote(words[0]), *arguments])


def shown_words(text: str) -> list[str]:
    """Splits a list as "systemctl show" prints it: with C's escapes, and \\$ and \\`, in quotes."""

    def unescape(quoted: str) -> str:
        plain = re.sub(r"(\\\\)|\\([$`])", r"\1\2", quoted)
        return os.fsdecode(codecs.decode(os.fsencode(plain), "unicode_escape").encode("latin-1"))

    return [bare or unescape(quoted) for quoted, bare in SHOWN_WORD.findall(text)]


@dataclass(frozen=True)
class Service:
    """A service's properties at one moment."""

    properties: dict[str, list[str]]

    @classmethod
    def show(cls, name: str) -> "Service":
        properties: dict[str, list[str]] = {}
        for line in systemctl("show", "--", service_name(name)).split("\n"):
            key, _, value = line.partition("=")
            properties.setdefault(key, []).append(value)
        # systemd obeys this setting, but no longer shows it.
        if properties.get("LoadState") == ["loaded"]:
            source = systemctl("cat", "--", service_name(name))
            properties["PermissionsStartOnly"] = PERMISSIONS_START_ONLY.findall(source)[-1:] or [""]
        return cls(properties)

    def __getitem__(self, key: str) -> str:
        return self.properties.get(key, [""])[0]

    def is_set(self, key: str) -> bool:
        """An empty deny-list shows as a lone tilde."""
        return self[key] not in ("", "no", "~")

    @property
    def name(self) -> str:
        return self["Id"]

    @property
    def is_running(self) -> bool:
        return self["ActiveState"] in ("active", "activating", "reloading")

    @property
    def permissions_start_only(self) -> bool:
        return self["PermissionsStartOnly"].lower() in ("1", "yes", "y", "true", "t", "on")

    @property
    def starts_privileged(self) -> bool:
        """Whether ExecStart= has the prefix + or !."""
        return bool(re.search(r" ; flags=[^;]*(privileged|no-setuid)", self["ExecStartEx"]))

    @property
    def command(self) -> list[str]:
        """Good enough to check, not to run: systemd does not show where arguments end."""
        start = EXEC_START.match(self["ExecStart"])
        if not start:
            raise UserError(f"{self.name} has no ExecStart=; name the unit that runs the program")
        return [start[1], *start[2].split()[1:]]

    @property
    def environment(self) -> dict[str, str]:
        words = (word.partition("=") for word in shown_words(self["Environment"]))
        return {name: value for name, _, value in words}

    def pids(self) -> list[int]:
        group = self["ControlGroup"].strip("/")
        lists = [path for root in CGROUP_ROOTS for path in (root / group).rglob("cgroup.procs")]
        return sorted(int(pid) for path in lists if group for pid in path.read_text().split())

    def restart(self) -> None:
        # Failed starts count towards a limit that would also refuse this one.
        if self["ActiveState"] != "inactive":
            systemctl("reset-failed", "--", self.name)
        systemctl("restart", "--", self.name)
