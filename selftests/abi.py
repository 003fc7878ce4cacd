# SPDX-License-Identifier: MIT
"""Describes the public ABI as one fact on each line. Run it to add new facts to the baseline."""

import re
import sys
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

from harness.support import BUILD, ROOT, run

BASELINE = ROOT / "selftests/packaging/abi.txt"
LIBRARY = BUILD / "lib/libfixedtime.so.1"
HEADERS = [ROOT / "lib/include/fixedtime.h", *sorted((ROOT / "uapi").glob("*.h"))]
PUBLIC = re.compile("fixed_?time_", re.IGNORECASE)
# Sentinels, which grow with their lists.
UNSTABLE = {"FIXEDTIME_A_COUNT"}


def exports(library=LIBRARY):
    """The public symbols, as NAME@NODE."""
    listing = run("nm", "-D", "--defined-only", library).stdout
    found = re.findall(r" [^A] (\w+)@@?(\w+)$", listing, re.MULTILINE)
    return {f"{name}@{node}" for name, node in found if node != "FIXEDTIME_PRIVATE"}


def name_of(entry):
    name = entry.attributes.get("DW_AT_name")
    return name.value.decode() if name else ""


def type_of(entry):
    if "DW_AT_type" not in entry.attributes:
        return "void"
    kind = entry.get_DIE_from_attribute("DW_AT_type")
    if kind.tag == "DW_TAG_array_type":
        last = next(kind.iter_children()).attributes.get("DW_AT_upper_bound")
        return f"{type_of(kind)}[{last.value + 1 if last else ''}]"
    if kind.tag == "DW_TAG_pointer_type":
        return f"{type_of(kind)} *"
    return name_of(kind) or type_of(kind)


def layouts(path):
    with path.open("rb") as file:
        for entry in next(ELFFile(file).get_dwarf_info().iter_CUs()).iter_DIEs():
            if entry.tag == "DW_TAG_enumerator":
                name = name_of(entry).removeprefix("macro_")
                if PUBLIC.match(name) and name not in UNSTABLE:
                    yield f"constant {name} = {entry.attributes['DW_AT_const_value'].value}"
            elif entry.tag == "DW_TAG_member" and PUBLIC.match(name_of(entry.get_parent())):
                offset = entry.attributes.get("DW_AT_data_member_location")
                field = f"{name_of(entry.get_parent())}.{name_of(entry)}"
                yield f"field {field} at {offset.value if offset else 0}: {type_of(entry)}"


def declarations(headers=HEADERS):
    """What the compiler makes of the headers. Fields may be appended, so no size is recorded."""
    gcc = ["gcc", "-xc", "-", *(f"-I{header.parent}" for header in HEADERS)]
    source = "".join(f'#include "{header}"\n' for header in headers)
    macros = run(*gcc, "-dM", "-E", input=source).stdout
    for name, value in re.findall(r"^#define (FIXED_?TIME_\w+) (.+)", macros, re.MULTILINE):
        if value.startswith('"'):
            yield f"constant {name} = {value}"
        elif re.match(r"[(\d]|FIXEDTIME_IOC|_IO", value):
            source += f"enum {{ macro_{name} = {name} }};\n"
    with tempfile.TemporaryDirectory() as folder:
        probe, prototypes = Path(folder, "probe.o"), Path(folder, "prototypes")
        options = ["-g", "-fno-eliminate-unused-debug-types", "-aux-info", prototypes]
        run(*gcc, *options, "-c", "-o", probe, input=source)
        yield from layouts(probe)
        for prototype in re.findall(r"extern (.*\bfixed_time_\w+ \(.*);", prototypes.read_text()):
            yield f"call {prototype}"


def facts():
    return {*declarations(), *(f"export {symbol}" for symbol in exports())}


def baseline():
    return {line for line in BASELINE.read_text().splitlines() if not line.startswith("#")}


if __name__ == "__main__":
    current = facts()
    if broken := baseline() - current:
        sys.exit("abi: mend these, or delete their lines first:\n" + "\n".join(sorted(broken)))
    comments = [line for line in BASELINE.read_text().splitlines() if line.startswith("#")]
    BASELINE.write_text("\n".join([*comments, *sorted(current), ""]))
