# SPDX-License-Identifier: MIT
"""Everything known at one point of the code: registers, flags and memory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from fixedtime.audit import linear
from fixedtime.audit.memory import Merge, Region
from fixedtime.audit.values import (
    PUBLIC,
    UNKNOWN,
    Value,
    blend,
    concatenate,
    extract,
    fits,
    truncate,
)

RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15 = range(16)
ARGUMENT_REGISTERS = (RDI, RSI, RDX, RCX, R8, R9)
CALLEE_SAVED = (RBX, RBP, R12, R13, R14, R15)
RETURN_ADDRESS = -1

Lanes = tuple[Value, ...]  # of eight bytes each; a register has four


class Slot(NamedTuple):
    """A place on the stack."""

    offset: int
    size: int


Place = int | Slot  # a number is a register's


@dataclass
class State:
    at_entry: dict[str, Region]  # shared by all states
    written: dict[str, Region] = field(default_factory=dict)
    registers: list[Value] = field(default_factory=lambda: [UNKNOWN] * 16)
    # A register's low bytes, as (size, value), where more is known of them than of the whole.
    low_parts: dict[int, tuple[int, Value]] = field(default_factory=dict)
    vectors: list[Lanes] = field(default_factory=lambda: [(UNKNOWN,) * 4] * 16)
    flags: list[int] = field(default_factory=lambda: [PUBLIC] * 3)
    # Stack words that belong to no C object: each holds RETURN_ADDRESS or a saved register.
    saved: dict[int, int] = field(default_factory=dict)
    # Pairs of places whose low bytes are equal, and how many: a test of one tells of both.
    copies: frozenset[tuple[Place, Place, int]] = frozenset()
    # What the secrets in some registers add up to.
    sums: dict[int, linear.Sum] = field(default_factory=dict)

    def region(self, name: str) -> Region:
        return self.written.get(name) or self.at_entry[name]

    def writable(self, name: str) -> Region:
        if name not in self.written:
            self.written[name] = self.at_entry[name].copy()
        return self.written[name]

    def forget(self, changed: Callable[[Place], bool]) -> None:
        if stale := [pair for pair in self.copies if changed(pair[0]) or changed(pair[1])]:
            self.copies = self.copies.difference(stale)

    def copy(self) -> "State":
        return State(
            self.at_entry,
            {name: region.copy() for name, region in self.written.items()},
            self.registers.copy(),
            self.low_parts.copy(),
            self.vectors.copy(),
            self.flags.copy(),
            self.saved.copy(),
            self.copies,
            self.sums.copy(),
        )

    def read(self, register: int, size: int) -> Value:
        part = self.low_parts.get(register)
        return truncate(part[1] if part and size <= part[0] else self.registers[register], size)

    def write(self, register: int, size: int, value: Value) -> None:
        """A write of four bytes clears the rest of the register, and a narrower one keeps it."""
        self.sums.pop(register, None)
        if size >= 4:
            self.registers[register] = value
            self.low_parts.pop(register, None)
            return
        old = self.registers[register]
        if old.is_constant and value.is_constant:
            value_and_rest = [(size, value), (8 - size, extract(old, size, 8 - size))]
            self.registers[register] = concatenate(value_and_rest)
        else:
            self.registers[register] = value if fits(old, size) else blend((old, value))
        self.low_parts[register] = size, value

    def absorb(self, other: "State", merge: Merge) -> None:
        """Becomes what holds on either of two paths."""
        for register in self.low_parts.keys() | other.low_parts.keys():
            size = min(state.low_parts.get(register, (8,))[0] for state in (self, other))
            part = merge(self.read(register, size), other.read(register, size))
            self.low_parts[register] = size, truncate(part, size)
        self.registers = list(map(merge, self.registers, other.registers))
        self.vectors = [
            mine if mine == theirs else tuple(map(merge, mine, theirs))
            for mine, theirs in zip(self.vectors, other.vectors, strict=True)
        ]
        self.flags = list(map(max, self.flags, other.flags))
        self.saved = dict(self.saved.items() & other.saved.items())
        self.copies &= other.copies
        self.sums = linear.merged(self.sums, other.sums, merge)
        for name in self.written.keys() | other.written.keys():
            if self.region(name) != other.region(name):
                self.writable(name).absorb(other.region(name), merge)
