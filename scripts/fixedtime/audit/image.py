# SPDX-License-Identifier: MIT
"""An object file, shared library or executable, as it would lie in memory."""

import bisect
import struct
from dataclasses import dataclass
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from fixedtime.audit import values
from fixedtime.audit.values import HEAP, IMAGE, Value
from fixedtime.errors import UserError

OBJECT_BASE = 0x1000_0000  # where an object file's sections are put
EXTERNAL_BASE, EXTERNAL_SIZE = 0x4000_0000, 0x1_0000  # and what no section defines

# Relocation types of the x86-64 psABI.
R_64, R_PC32, R_PLT32, R_COPY, R_GLOB_DAT, R_JUMP_SLOT, R_RELATIVE = 1, 2, 4, 5, 6, 7, 8
R_32, R_32S = 10, 11
R_GOT_RELATIVE = (9, 41, 42)

# The program may have stored anything in its variables, a pointer included.
VARIABLE = values.blend([values.pointer(IMAGE), values.pointer(HEAP)])


@dataclass
class Section:
    start: int
    data: bytearray
    is_code: bool


class Image:
    def __init__(self, path: str) -> None:
        self.path = path
        self.sections: list[Section] = []  # those whose contents are constant
        self.functions: dict[str, set[int]] = {}
        self.indirect_functions: set[str] = set()
        self.externals: dict[int, str] = {}
        self.pointers: dict[int, int] = {}  # words that hold an address
        self.unresolved: set[int] = set()  # bytes that only the linker or loader knows
        self._starts: dict[int, int] = {}
        self._external_addresses: dict[str, int] = {}
        with open(path, "rb") as file:
            try:
                self._load(ELFFile(file))
            except (ELFError, struct.error, LookupError, ValueError, OverflowError) as error:
                raise UserError(
                    f"{path} is not a sound ELF file ({error}); "
                    "give an object file, a shared library or an executable"
                ) from error
        self._pointer_places = sorted(self.pointers)
        self._names = sorted((at, name) for name, ats in self.functions.items() for at in ats)

    def _load(self, elf: Any) -> None:
        if elf["e_machine"] != "EM_X86_64" or elf.elfclass != 64:
            raise UserError(f"{self.path} is not x86-64 code, the only kind that the audit reads")
        self._is_object = elf["e_type"] == "ET_REL"
        # Whether a plain number can be an address.
        self.is_absolute = elf["e_type"] == "ET_EXEC"
        self._place_sections(elf)
        sections = list(elf.iter_sections())
        symbols = {
            index: [(symbol, self._define(symbol)) for symbol in section.iter_symbols()]
            for index, section in enumerate(sections)
            if section["sh_type"] in ("SHT_SYMTAB", "SHT_DYNSYM")
        }
        for section in sections:
            if section["sh_type"] == "SHT_RELA":
                self._relocate(section, symbols.get(section["sh_link"], []))
            elif section["sh_type"] == "SHT_RELR":
                for entry in section.iter_relocations():
                    if data := self.constant_bytes(entry["r_offset"], 8):
                        self.pointers[entry["r_offset"]] = int.from_bytes(data, "little")

    def _place_sections(self, elf: Any) -> None:
        self.start, self.end = 1 << 63, OBJECT_BASE if self._is_object else 0
        for index, section in enumerate(elf.iter_sections()):
            flags, start = section["sh_flags"], section["sh_addr"]
            if not flags & SH_FLAGS.SHF_ALLOC or flags & SH_FLAGS.SHF_TLS:
                continue
            if self._is_object:
                start = (self.end + 0x1FFF) & ~0xFFF
            self._starts[index] = start
            self.start, self.end = min(self.start, start), max(self.end, start + section["sh_size"])
            set_once = section.name.startswith((".got", ".data.rel.ro"))
            if section["sh_type"] != "SHT_NOBITS" and (set_once or not flags & SH_FLAGS.SHF_WRITE):
                is_code = bool(flags & SH_FLAGS.SHF_EXECINSTR)
                self.sections.append(Section(start, bytearray(section.data()), is_code))

    def _define(self, symbol: Any) -> int | None:
        """Notes a symbol and gives its address, if that can be known."""
        kind, section = symbol["st_info"]["type"], symbol["st_shndx"]
        if kind == "STT_LOOS":  # STT_GNU_IFUNC
            self.indirect_functions.add(symbol.name)
            return self._external(symbol.name)
        if section in ("SHN_UNDEF", "SHN_COMMON"):
            return self._external(symbol.name)
        if section not in self._starts:
            return None
        address: int = symbol["st_value"] + (self._starts[section] if self._is_object else 0)
        if symbol.name and kind in ("STT_FUNC", "STT_NOTYPE") and self.code(address):
            self.functions.setdefault(symbol.name, set()).add(address)
        return address

    def _external(self, name: str) -> int:
        if name not in self._external_addresses:
            address = self.end + EXTERNAL_BASE + EXTERNAL_SIZE * len(self.externals)
            self._external_addresses[name], self.externals[address] = address, name
        return self._external_addresses[name]

    def _relocate(self, table: Any, symbols: list[tuple[Any, int | None]]) -> None:
        if self._is_object:
            base = self._starts.get(table["sh_info"])
        else:
            base = 0 if table["sh_flags"] & SH_FLAGS.SHF_ALLOC else None
        if base is None:
            return
        for offset, kind, index, addend in struct.iter_unpack("<QIIq", table.data()):
            place = base + offset
            symbol, target = symbols[index] if index else (None, 0)
            if kind == R_COPY and symbol:
                self.unresolved.update(range(place, place + symbol["st_size"]))
            elif target is None or not self._apply(kind, place, target, addend):
                self.unresolved.update(range(place, place + (4 if self._is_object else 8)))

    def _apply(self, kind: int, place: int, target: int, addend: int) -> bool:
        if kind in R_GOT_RELATIVE:
            slot = self._external(f"the GOT entry of {target:#x}")
            self.pointers[slot] = target
            self.sections.append(Section(slot, bytearray(8), is_code=False))
            kind, target = R_PC32, slot
        section = self._section(place)
        if section is None:
            return True
        if kind in (R_PC32, R_PLT32):
            struct.pack_into("<i", section.data, place - section.start, target + addend - place)
        elif self._is_object and section.is_code and kind in (R_32, R_32S, R_64):
            self.is_absolute = True
            layout = "<q" if kind == R_64 else "<i"
            struct.pack_into(layout, section.data, place - section.start, target + addend)
        elif kind in (R_64, R_GLOB_DAT, R_JUMP_SLOT, R_RELATIVE) and not section.is_code:
            self.pointers[place] = target + addend
        else:
            return False
        return True

    def _section(self, address: int) -> Section | None:
        return next((s for s in self.sections if 0 <= address - s.start < len(s.data)), None)

    def constant_bytes(self, address: int, size: int) -> bytes:
        """Fewer than `size` bytes if they are not all constant."""
        section = self._section(address)
        start = address - section.start if section else 0
        return bytes(section.data[start : start + size]) if section else b""

    def code(self, address: int) -> bytes:
        section = self._section(address)
        return self.constant_bytes(address, 15) if section and section.is_code else b""

    def literal(self, number: int, size: int = 8) -> Value:
        """A number in the code or the constant data, which may be an address."""
        inside = self.start <= number <= self.end
        external = 0 <= number - self.end - EXTERNAL_BASE < EXTERNAL_SIZE * len(self.externals)
        if self.is_absolute and size >= 4 and (inside or (external and self._is_object)):
            return values.pointer(IMAGE, number)
        return values.constant(number, size)

    def initial(self, start: int, end: int) -> Value:
        """What lies in the range when the function is called."""
        section, size = self._section(start), end - start
        if section is None or end > section.start + len(section.data):
            return VARIABLE if size >= 8 else values.UNKNOWN
        if size == 8 and start in self.pointers:
            return values.pointer(IMAGE, self.pointers[start])
        places = self._pointer_places
        has_pointer = bisect.bisect(places, start - 8) < bisect.bisect_left(places, end)
        if has_pointer or (size > 8 and self.is_absolute):
            return values.blend([values.pointer(IMAGE)])
        if size > 8:
            return values.UNKNOWN
        if not self.unresolved.isdisjoint(range(start, end)):
            return VARIABLE
        return self.literal(int.from_bytes(self.constant_bytes(start, size), "little"), size)

    def name_of(self, address: int) -> str:
        """FUNCTION+OFFSET, by the nearest symbol below."""
        index = bisect.bisect_left(self._names, (address + 1, "")) - 1
        if index < 0 or self._section(self._names[index][0]) is not self._section(address):
            return f"{address:#x}"
        start, name = self._names[index]
        return f"{name}+{address - start:#x}"
