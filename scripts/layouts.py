#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Prints, for ctypes, what the command shares with C. make runs it whenever a header changes.

The compiler's debugging information is the source, so no C is parsed here.
"""

import os
import re
import subprocess
import tempfile
from typing import Any

from elftools.elf.elffile import ELFFile

HEADERS = """core/report/status.h core/report/profile.h tools/admin/admin.h tools/trace/trace.h
    fixedtime_abi.h fixedtime_colour_abi.h"""
# The structures that these hold come with them, as do all enumerations.
STRUCTURES = """ft_status ft_profile trace fixed_time_options ft_admin_entry fixedtime_info
    fixedtime_colour_query"""
MACROS = (
    r"FT_\w+_(?:MAGIC|BUDGET_NS)|FT_MAX_INTERVALS|FT_\w*NOISE_BUDGETS|TRACE_PYTHON_OBJECT"
    r"|FIXEDTIME_(?:FEATURE|IOC)_\w+"
)
COMPILER = "cc -std=gnu11 -D_GNU_SOURCE -Ilib/include -Ilib -Iuapi -xc -"
SIGNED_ENCODING = 5  # DW_ATE_signed

Entry = Any  # of the debugging information


def compile_c(source: str, *options: str) -> str:
    return subprocess.check_output([*COMPILER.split(), *options], input=source, text=True)


def value(entry: Entry, key: str) -> Any:
    found = entry.attributes.get(f"DW_AT_{key}")
    return found and (os.fsdecode(found.value) if isinstance(found.value, bytes) else found.value)


def spell(kind: Entry) -> str:
    """A type in the words of ctypes. Prints the structures that it needs."""
    name, size = value(kind, "name"), value(kind, "byte_size")
    if kind.tag == "DW_TAG_structure_type":
        members = {value(each, "name"): each for each in kind.iter_children()}
        fields = "".join(f"({field!r}, {spell(each)}), " for field, each in members.items())
        offsets = [value(each, "data_member_location") for each in members.values()]
        print(f"define({name!r}, [{fields}], {offsets}, {size})")
        return str(name)
    if kind.tag == "DW_TAG_base_type":
        sign = "" if value(kind, "encoding") == SIGNED_ENCODING else "u"
        return "ctypes.c_char" if name == "char" else f"ctypes.c_{sign}int{8 * size}"
    inner = spell(kind.get_DIE_from_attribute("DW_AT_type"))
    if kind.tag == "DW_TAG_array_type":
        bounds = [value(each, "upper_bound") for each in kind.iter_children()]
        return inner + "".join(f" * {0 if each is None else each + 1}" for each in bounds[::-1])
    if kind.tag == "DW_TAG_pointer_type":
        return f"{inner}_p" if inner == "ctypes.c_char" else f"ctypes.POINTER({inner})"
    return inner  # behind a member, an alias or a qualifier


def main() -> None:
    source = "".join(f'#include "{header}"\n' for header in HEADERS.split())
    macros = re.findall(rf"^#define ({MACROS}) ", compile_c(source, "-E", "-dM"), re.MULTILINE)
    # Macros leave no value in an object file, and enumerators do.
    source += f"enum {{ {', '.join(f'_{name} = {name}' for name in sorted(macros))} }};\n"
    with tempfile.NamedTemporaryFile() as file:
        compile_c(source, "-c", "-g", "-fno-eliminate-unused-debug-types", "-o", file.name)
        for entry in next(ELFFile(file).get_dwarf_info().iter_CUs()).iter_DIEs():
            name = str(value(entry, "name")).removeprefix("_")
            if entry.tag == "DW_TAG_enumerator" and name.startswith(("FT_", "FIXED", "TRACE_")):
                print(f"{name} = {value(entry, 'const_value')}")
            elif entry.tag == "DW_TAG_structure_type" and name in STRUCTURES.split():
                spell(entry)


if __name__ == "__main__":
    main()
