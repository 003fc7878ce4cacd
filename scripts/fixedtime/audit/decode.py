# SPDX-License-Identifier: MIT
"""Turns bytes into instructions with Capstone.

Only mnemonics and explicit operands are taken from it. Its lists of what an
instruction reads and writes have errors, which differ between versions.
"""

from typing import Any, NamedTuple

import capstone
from capstone import x86_const

from fixedtime.audit import values
from fixedtime.audit.image import Image
from fixedtime.audit.state import RCX
from fixedtime.audit.values import IMAGE, Value

EXTERNAL = "(external)"  # the mnemonic that stands for a whole function outside the file
UNREADABLE = "(unreadable)"
HARMLESS_PREFIXES = {"bnd", "notrack", "lock"}


class Register(NamedTuple):
    number: int
    size: int
    is_high_byte: bool = False


class Vector(NamedTuple):
    number: int
    size: int


class Immediate(NamedTuple):
    value: Value
    size: int


class Memory(NamedTuple):
    base: Register | None
    scaled: Register | Vector | None
    scale: int
    displacement: Value
    size: int
    segment: str


Operand = Register | Vector | Immediate | Memory


class Instruction(NamedTuple):
    address: int
    end: int
    mnemonic: str
    operands: tuple[Operand, ...]
    text: str
    repeats: bool = False

    @property
    def target(self) -> int | None:
        """Where a direct jump or call goes."""
        first = self.operands[0] if self.operands else None
        return first.value.low if isinstance(first, Immediate) else None


def _registers() -> dict[str, Register | Vector]:
    table: dict[str, Register | Vector] = {}
    old_names = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"]
    for number in range(16):
        if number < 8:
            word = old_names[number]
            names = [word.removesuffix("x") + "l", word, f"e{word}", f"r{word}"]
        else:
            names = [f"r{number}{suffix}" for suffix in ("b", "w", "d", "")]
        table |= {name: Register(number, 1 << log) for log, name in enumerate(names)}
        table |= {f"xmm{number}": Vector(number, 16), f"ymm{number}": Vector(number, 32)}
    return table | {f"{letter}h": Register(number, 1, True) for number, letter in enumerate("acdb")}


REGISTERS = _registers()
# Operands that some versions print and do not list.
UNLISTED: dict[str, Operand] = {
    "1": Immediate(values.constant(1), 1),
    "cl": Register(RCX, 1),
    "xmm0": Vector(0, 16),
}


class Decoder:
    def __init__(self, image: Image) -> None:
        self.image = image
        self.capstone = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
        self.capstone.detail = True
        self.seen: dict[int, Instruction] = {}

    def at(self, address: int) -> Instruction:
        if address not in self.seen:
            self.seen[address] = self._decode(address)
        return self.seen[address]

    def _decode(self, address: int) -> Instruction:
        if name := self.image.externals.get(address):
            return Instruction(address, address, EXTERNAL, (), name)
        code = self.image.code(address)
        raw = next(self.capstone.disasm(code, address, 1), None) if code else None
        if raw is None:
            return Instruction(address, address, UNREADABLE, (), f"bytes {code[:6].hex(' ')}")

        end, text = address + raw.size, f"{raw.mnemonic} {raw.op_str}".strip()
        unreadable = Instruction(address, end, UNREADABLE, (), text)
        *prefixes, mnemonic = (w for w in raw.mnemonic.split() if w not in HARMLESS_PREFIXES)
        if mnemonic == "nop":
            return Instruction(address, end, mnemonic, (), text)
        is_evex = code.lstrip(b"\x26\x2e\x36\x3e\x64\x65\x67").startswith(b"\x62")
        if is_evex or not self.image.unresolved.isdisjoint(range(address, end)):
            return unreadable
        printed = raw.op_str.split(", ") if raw.op_str else []
        try:
            operands = [self._operand(raw, operand) for operand in raw.operands]
            operands += [UNLISTED[word] for word in printed[len(operands) :]]
        except KeyError:  # an x87, MMX, mask or system register
            return unreadable
        return Instruction(address, end, mnemonic, tuple(operands), text, bool(prefixes))

    def _operand(self, raw: Any, operand: Any) -> Operand:
        if operand.type == x86_const.X86_OP_REG:
            return REGISTERS[raw.reg_name(operand.reg)]
        if operand.type == x86_const.X86_OP_IMM:
            if raw.group(capstone.CS_GRP_JUMP) or raw.group(capstone.CS_GRP_CALL):
                return Immediate(values.pointer(IMAGE, operand.imm), 8)
            return Immediate(self.image.literal(operand.imm), operand.size)

        memory = operand.mem
        base, scaled, segment = (
            raw.reg_name(register) if register else ""
            for register in (memory.base, memory.index, memory.segment)
        )
        if base == "rip":
            base, displacement = "", values.pointer(IMAGE, raw.address + raw.size + memory.disp)
        else:
            displacement = self.image.literal(memory.disp)
        base_register = REGISTERS[base] if base else None
        assert not isinstance(base_register, Vector)
        return Memory(
            base_register,
            REGISTERS[scaled] if scaled not in ("", "riz") else None,
            memory.scale,
            displacement,
            operand.size,
            segment if segment in ("fs", "gs") else "",
        )
