# SPDX-License-Identifier: MIT
"""The systemd drop-in that protects a service: what it says, and how it is put in place."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from fixedtime.errors import UserError
from fixedtime.files import replace_file
from fixedtime.launch import TRIED
from fixedtime.service import systemd
from fixedtime.service.systemd import Service, quote

UNITS = Path("/etc/systemd/system")
RUNTIME_UNITS = Path("/run/systemd/system")
# Drop-ins apply in the order of their names, and the last Environment= wins.
NAME = "zz-fixedtime.conf"
TRIAL_NAME = "zzz-fixedtime-trial.conf"

HEADER = '# Written by "fixedtime enable"; "fixedtime disable" removes it.\n'
NO_CHECK = "# No check runs before this unit starts; see fixedtime-enable(1)."
# Fails unless the variable that brings the hooks in still names a file of ours.
LIGHT_CHECK = '/usr/bin/expr "x${LD_PRELOAD}" : ".*fixedtime"'


def settings(env: Mapping[str, str]) -> list[str]:
    return [f"Environment={quote(f'{name}={value}')}" for name, value in env.items()]


@dataclass(frozen=True)
class DropIn:
    env: Mapping[str, str]
    access: list[str]
    check: str | None  # a command line, quoted

    def _render(self, *last: str) -> bytes:
        lines = ["[Service]", *settings(self.env), *self.access, *last]
        return (HEADER + "\n".join(lines) + "\n").encode()

    def text(self) -> bytes:
        if not self.check:
            return self._render(NO_CHECK)
        why = "# If the protection is lost, the service stops rather than run without it."
        return self._render(why, f"ExecStartPre={self.check}")

    def trial_text(self, service: Service) -> bytes:
        """Makes the check the unit's reload, which systemd runs beside a live service."""
        # Under this type a reload would also send the service its ReloadSignal=.
        quiet = ["Type=notify"] if service["Type"] == "notify-reload" else []
        return self._render(*settings(TRIED), *quiet, "ExecReload=", f"ExecReload={self.check}")


def program() -> str:
    return str(Path(sys.argv[0]).resolve())


def full_check(service: Service, policy: Path) -> str:
    words = [program(), "prestart", "--policy", str(policy), "--", *service.command]
    return systemd.quote_command(words)


def path_of(service: Service) -> Path:
    return UNITS / f"{service.name}.d" / NAME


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


def _put(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            path.parent.rmdir()
    else:
        if not path.parent.is_dir():
            path.parent.mkdir()
            path.parent.chmod(0o755)  # whatever the umask, so that any user's doctor can look
        replace_file(path, content)


def install(service: Service, content: bytes | None) -> None:
    """Writes the drop-in in one step, or removes it, and has systemd read it."""
    _put(path_of(service), content)
    systemd.systemctl("daemon-reload")


@contextlib.contextmanager
def on_trial(service: Service, dropin: DropIn) -> Iterator[None]:
    """The file goes as soon as systemd has read it, so that a kill leaves nothing on disk."""
    path = RUNTIME_UNITS / f"{service.name}.d" / TRIAL_NAME
    try:
        try:
            _put(path, dropin.trial_text(service))
            systemd.systemctl("daemon-reload")
        finally:
            _put(path, None)
        yield
    finally:
        systemd.systemctl("daemon-reload")


def check_root(command: str) -> None:
    if os.geteuid():
        raise UserError(f"{command} changes a system service; run it as root")
