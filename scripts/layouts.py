#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Prints fixedtime/system/layouts.py: what the command shares with C, as the compiler lays it out.

That file is kept in the tree, so that the package can be imported before anything is built.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

ROOT = Path(__file__).resolve().parents[1]
HEADERS = (
    "core/report/profile.h",
    "tools/admin/admin.h",
    "tools/trace/trace.h",
    "fixedtime_abi.h",
    "fixedtime_colour_abi.h",
)
# The structures that these hold come with them.
STRUCTURES = (
    "ft_status",
    "ft_profile",
    "trace",
    "fixed_time_options",
    "ft_admin_entry",
    "fixedtime_info",
    "fixedtime_colour_query",
)
ENUMS = ("fixed_time_level", "fixed_time_abort", "ft_hook_state", "ft_stall_rule", "ft_key_step")
MACROS = (
    r"FT_(STATUS|PROFILE)_MAGIC|FT_MAX_INTERVALS|TRACE_PYTHON_OBJECT"
    r"|FIXEDTIME_FEATURE_\w+|FIXEDTIME_IOC_(INFO|COLOUR_QUERY)"
)
COMPILER = ("cc", "-std=gnu11", "-D_GNU_SOURCE", "-Ilib/include", "-Ilib", "-Iuapi", "-xc", "-")
OPENING = '''# SPDX-License-Identifier: MIT
"""The C headers' layouts. Do not edit: scripts/layouts.py prints this file."""

import ctypes
'''
CLOSING = '''def names(prefix: str) -> dict[int, str]:
    """The constants that begin so, by value: the rest of each name, in lower case."""
    found = ((value, name) for name, value in globals().items() if name.startswith(prefix))
    return {value: name.removeprefix(prefix).lower() for value, name in sorted(found)}
'''
SIGNED_ENCODING = 5  # DW_ATE_signed

Entry = Any  # of the debugging information


def run_compiler(source: str, *options: str) -> str:
    command = [*COMPILER, *options]
    return subprocess.run(
        command, input=source, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def value(entry: Entry, key: str) -> Any:
    found = entry.attributes.get(f"DW_AT_{key}")
    return found and (found.value.decode() if isinstance(found.value, bytes) else found.value)


def type_of(entry: Entry) -> Entry:
    """Without its aliases and qualifiers."""
    entry = entry.get_DIE_from_attribute("DW_AT_type")
    return type_of(entry) if re.search("typedef|const|atomic|volatile", entry.tag) else entry


def spell(kind: Entry, classes: dict[str, str]) -> str:
    """A type in the words of ctypes. Adds the structures that it needs to `classes`."""
    name = value(kind, "name")
    if kind.tag == "DW_TAG_array_type":
        bounds = [value(each, "upper_bound") for each in kind.iter_children()]
        lengths = [str(0 if bound is None else bound + 1) for bound in reversed(bounds)]
        return " * ".join([spell(type_of(kind), classes), *lengths])
    if kind.tag == "DW_TAG_pointer_type":
        target = spell(type_of(kind), classes)
        return f"{target}_p" if target == "ctypes.c_char" else f"ctypes.POINTER({target})"
    if kind.tag == "DW_TAG_structure_type":
        fields = "".join(
            f'        ("{value(member, "name")}", {spell(type_of(member), classes)}),\n'
            for member in kind.iter_children()
        )
        classes[name] = f"class {name}(ctypes.Structure):\n    _fields_ = (\n{fields}    )\n"
        check(kind, classes)
        return str(name)
    if name == "char":
        return "ctypes.c_char"
    sign = "" if value(kind, "encoding") == SIGNED_ENCODING else "u"
    return f"ctypes.c_{sign}int{8 * value(kind, 'byte_size')}"


def check(structure: Entry, classes: dict[str, str]) -> None:
    """ctypes places the fields itself, and knows nothing of bit fields or of _Alignas."""
    names: dict[str, Any] = {}
    exec("\n".join([OPENING, *classes.values()]), names)
    name = value(structure, "name")
    made = names[name]
    ours = [getattr(made, field).offset for field, _ in made._fields_]
    theirs = [value(member, "data_member_location") for member in structure.iter_children()]
    if [*ours, names["ctypes"].sizeof(made)] != [*theirs, value(structure, "byte_size")]:
        sys.exit(f"struct {name}: ctypes would lay it out differently; give it explicit padding")


def module() -> Iterator[str]:
    source = "".join(f'#include "{header}"\n' for header in HEADERS)
    defined = re.findall(r"^#define (\w+) ", run_compiler(source, "-E", "-dM"), re.M)
    # Macros leave no value in an object file, and enumerators do.
    macros = (f"_{name} = {name}" for name in sorted(defined) if re.fullmatch(MACROS, name))
    source += f"enum macros {{ {', '.join(macros)} }};\n"
    with tempfile.NamedTemporaryFile() as file:
        run_compiler(source, "-c", "-g", "-fno-eliminate-unused-debug-types", "-o", file.name)
        unit = next(ELFFile(file).get_dwarf_info().iter_CUs())
        types = {
            value(entry, "name"): entry
            for entry in unit.get_top_DIE().iter_children()
            if re.search("structure|enumeration", entry.tag) and value(entry, "byte_size")
        }
    yield OPENING
    for name in ("macros", *ENUMS):
        yield "".join(
            f"{value(each, 'name').removeprefix('_')} = {value(each, 'const_value')}\n"
            for each in types[name].iter_children()
        )
    classes: dict[str, str] = {}
    for name in STRUCTURES:
        spell(types[name], classes)
    yield from (f"\n{text}" for text in [*classes.values(), CLOSING])


if __name__ == "__main__":
    print(*module(), sep="\n", end="")
