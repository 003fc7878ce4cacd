# SPDX-License-Identifier: MIT
"""Reads policies through the library's parser, and edits them without losing a comment."""

import ctypes
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from fixedtime import native
from fixedtime.errors import UserError
from fixedtime.files import replace_file

Visitor = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_uint)

# What surrounds the value on a line that the parser has accepted.
SETTING = re.compile(rb"([^=:]*[=:][ \t]*).*?((?:[ \t]+[#;].*?)?[ \t]*[\r\n]*)\Z", re.DOTALL)


@dataclass(frozen=True)
class Setting:
    key: str
    value: str
    line: int  # 0 for a default


@dataclass
class Section:
    name: str
    line: int
    settings: list[Setting] = field(default_factory=list)

    def values(self, key: str) -> list[str]:
        return [setting.value for setting in self.settings if setting.key == key]

    def get(self, key: str) -> str | None:
        return next(iter(self.values(key)), None)

    @property
    def hooks(self) -> list[str]:
        return self.values("hook")

    @property
    def presets(self) -> list[str]:
        return self.values("preset")

    @property
    def require(self) -> str | None:
        return self.get("require")


def load(path: str | Path, need_budgets: bool = True) -> dict[str, Section]:
    """The sections in file order, with canonical values and the defaults filled in."""
    sections: dict[str, Section] = {}

    def visit(section: bytes, key: bytes | None, value: bytes, line: int) -> None:
        name = native.decode(section)
        if key is None:
            sections[name] = Section(name, line)
        else:
            sections[name].settings.append(Setting(key.decode(), native.decode(value), line))

    if native.core().ft_policy_walk(os.fsencode(path), ctypes.c_bool(need_budgets), Visitor(visit)):
        raise UserError(native.last_error())
    return sections


def canonical(sections: Mapping[str, Section]) -> str:
    return "\n".join(
        f"[{section.name}]\n" + "".join(f"{s.key} = {s.value}\n" for s in section.settings)
        for section in sections.values()
    )


def update(path: Path, changes: Mapping[str, Mapping[str, str]]) -> None:
    """Sets keys, by section. Every other byte stays, and the file is replaced in one step."""
    sections = load(path, need_budgets=False)
    lines = path.read_bytes().splitlines(keepends=True)
    newline = b"\r\n" if lines[0].endswith(b"\r\n") else b"\n"
    for name, values in changes.items():
        if name not in sections:
            raise UserError(f"{path}: [{name}] has been removed meanwhile; nothing was written")
        written = {s.key: s.line - 1 for s in sections[name].settings if s.line}
        last = max([sections[name].line - 1, *written.values()])
        indent = lines[last][: len(lines[last]) - len(lines[last].lstrip(b" \t"))]
        for key in values.keys() & written.keys():
            parts = SETTING.match(lines[written[key]])
            assert parts
            lines[written[key]] = parts[1] + values[key].encode() + parts[2]
        for key, value in values.items():
            if key not in written:
                if not lines[last].endswith((b"\r", b"\n")):
                    lines[last] += newline
                lines[last] += indent + f"{key} = {value}".encode() + newline
    replace_file(path, b"".join(lines))
