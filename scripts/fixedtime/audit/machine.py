# SPDX-License-Identifier: MIT
"""Reads and writes operands in a state, and notes each secret that reaches the trace."""

from collections.abc import Iterator
from typing import NamedTuple

from fixedtime.audit import linear, values
from fixedtime.audit.conditions import FLAGS_READ, Comparison
from fixedtime.audit.decode import Immediate, Instruction, Memory, Operand, Register
from fixedtime.audit.state import RETURN_ADDRESS, RSP, Place, Slot, State
from fixedtime.audit.values import HEAP, IMAGE, MAX, MAYBE, MIN, SECRET, STACK, Value, blend

CANARY = 0x28  # in the thread's control block
RED_ZONE = 128
WIDEST_OBJECT = 1 << 20  # a wider range of addresses counts as unbounded


class CannotFollow(Exception):
    """Ends one path, and makes a pass impossible."""


class Finding(NamedTuple):
    is_leak: bool
    reason: str
    instruction: Instruction
    callers: tuple[Instruction, ...]


class Machine:
    def __init__(self, state: State, instruction: Instruction) -> None:
        self.state = state
        self.instruction = instruction
        self.callers: list[Instruction] = []
        self.findings: dict[tuple[int, bool], Finding] = {}
        self.dereferenced: set[str] = set()
        self.enter_block(state)

    def enter_block(self, state: State) -> None:
        self.state = state
        # These let a branch narrow what it compared. They last for one basic block.
        self.comparison: Comparison | None = None
        self.compared: dict[Place, int] = {}  # where operand 0 or 1 still lies

    def note(self, reason: str, is_leak: bool = False) -> None:
        finding = Finding(is_leak, reason, self.instruction, tuple(self.callers))
        self.findings.setdefault((self.instruction.address, is_leak), finding)

    def require_public(self, taint: int, what: str) -> None:
        if taint == SECRET:
            self.note(f"{what} depends on the secret", is_leak=True)
        elif taint:
            self.note(f"{what} may depend on the secret, after an access of unknown extent")

    def read(self, operand: Operand, size: int = 0) -> Value:
        if isinstance(operand, Register):
            if operand.is_high_byte:
                return values.extract(self.state.read(operand.number, 2), 1, 1)
            return self.state.read(operand.number, size or operand.size)
        if isinstance(operand, Immediate):
            return values.truncate(operand.value, size or operand.size)
        if not isinstance(operand, Memory) or operand.size > 8:
            raise CannotFollow("the audit does not know this form of the instruction")
        if operand[:4] == (None, None, 1, values.constant(CANARY)) and operand.segment == "fs":
            return values.UNKNOWN
        return values.truncate(self.load(self.address(operand), operand.size), size or 8)

    def write(self, operand: Operand, value: Value) -> None:
        if isinstance(operand, Memory):
            self.store(self.address(operand), operand.size, value)
        elif not isinstance(operand, Register):
            raise CannotFollow("the audit does not know this form of the instruction")
        elif operand.is_high_byte:
            low = self.state.read(operand.number, 1)
            self.set(operand.number, values.concatenate([(1, low), (1, value)]), 2)
            self.state.low_parts[operand.number] = 1, low
        else:
            self.set(operand.number, values.truncate(value, operand.size), operand.size)

    def set(self, register: int, value: Value, size: int = 8) -> None:
        self.compared.pop(register, None)
        if self.state.copies:
            self.state.forget(lambda place: place == register)
        self.state.write(register, size, value)

    def address(self, operand: Memory) -> Value:
        if operand.segment:
            raise CannotFollow("thread-local storage is not followed")
        if any(part and part.size != 8 for part in (operand.base, operand.scaled)):
            raise CannotFollow("an address is not made of 64-bit registers")
        return self.sum_of(operand)

    def sum_of(self, operand: Memory) -> Value:
        total = operand.displacement
        if operand.base:
            total = values.add(self.read(operand.base), total)
        if operand.scaled:
            index = self.read(operand.scaled)
            if operand.scale > 1:
                index = values.multiply(index, values.constant(operand.scale))
            total = values.add(total, index)
        if total.taint and (exact := self.exact_sum(operand, 8)) and not exact.terms:
            return exact.public
        return total

    def exact(self, operand: Operand, size: int) -> linear.Sum | None:
        """A register or a constant as a sum. A secret that has no name yet is given one."""
        if isinstance(operand, Immediate):
            return linear.Sum(self.read(operand, size))
        if not isinstance(operand, Register) or operand.size < size:
            return None
        if not (value := self.read(operand, size)).taint:
            return linear.Sum(value)
        known = self.state.sums.get(operand.number)
        if not known or known.size < size:
            known = self.state.sums[operand.number] = linear.unknown()
        return known

    def exact_sum(self, operand: Memory, size: int) -> linear.Sum | None:
        total = linear.Sum(operand.displacement)
        for register, factor in (operand.base, 1), (operand.scaled, operand.scale):
            if register:
                if not (part := self.exact(register, size)):
                    return None
                total = total.plus(part, factor, size)
        return total

    def slot_of(self, operand: Operand) -> Slot | None:
        if isinstance(operand, Memory) and not operand.segment:
            address = self.address(operand)
            if address.anchor == STACK and address.low == address.high:
                return Slot(address.low, operand.size)
        return None

    def stack_pointer(self) -> int:
        top = self.state.registers[RSP]
        if top.anchor != STACK or top.low != top.high:
            raise CannotFollow("the stack pointer is unknown, as after alloca")
        return top.low

    def load(self, address: Value, size: int) -> Value:
        if address.anchor and address.low == address.high:
            self.dereferenced.add(address.anchor)
            return self.state.region(address.anchor).read(address.low, size)
        return values.truncate(self.load_any(address, size), size)

    def store(self, address: Value, size: int, value: Value) -> None:
        if address.anchor and address.low == address.high:
            self.dereferenced.add(address.anchor)
            self._forget_slots()
            self.state.writable(address.anchor).write(address.low, size, value)
        else:
            self.store_any(address, size, values.truncate(value, size))

    def load_any(self, address: Value, size: int) -> Value:
        """Anything made of up to `size` bytes at `address`."""
        found = [values.OF_TAINT[address.taint]]
        for name, start, end, limit in self._spans(address, size):
            value = self.state.region(name).read_any(start, end, self._spared(name))
            found.append(values.OF_TAINT[limit] if value.taint > limit else value)
        return blend(found)

    def store_any(self, address: Value, size: int, value: Value) -> None:
        self._forget_slots()
        for name, start, end, limit in self._spans(address, size):
            written = values.OF_TAINT[limit] if value.taint > limit else value
            self.state.writable(name).smear(start, end, written, self._spared(name))

    def _spared(self, region: str) -> dict[int, int]:
        return self.state.saved if region == STACK else {}

    def _forget_slots(self) -> None:
        if self.state.copies:
            self.state.forget(lambda place: isinstance(place, Slot))
        self.compared = {at: side for at, side in self.compared.items() if isinstance(at, int)}

    def _spans(self, address: Value, size: int) -> Iterator[tuple[str, int, int, int]]:
        """The ranges that an access may touch, each with the highest taint to be believed of it.

        A range that lumps many objects together can only raise a doubt, not prove a leak.
        """
        self.require_public(address.taint, "an address")
        if not address.regions and not address.taint:
            raise CannotFollow("the origin of this pointer is unknown")
        start, end = (address.low, address.high + size) if address.anchor else (MIN, MAX)
        for name in address.regions:
            is_known = values.is_pointer(name) or len(address.regions) == 1
            if name in (STACK, IMAGE) and end - start > WIDEST_OBJECT:
                if start > MIN // 2:
                    yield name, start, start + 1, SECRET
                yield name, *(self._in_frame(start, end) if name == STACK else (start, end)), MAYBE
            else:
                is_lumped = name == HEAP or name.endswith("->") or not is_known
                yield name, start, end, MAYBE if is_lumped else SECRET

    def _in_frame(self, start: int, end: int) -> tuple[int, int]:
        """No object lies below the red zone, or spans a return address."""
        bottom = self.stack_pointer() - RED_ZONE
        if start < bottom:
            return bottom, end
        tops = (8 * word for word, what in self.state.saved.items() if what == RETURN_ADDRESS)
        return start, min((top for top in tops if top > start), default=end)

    def set_flags(self, taint: int, comparison: Comparison | None = None) -> None:
        self.state.flags = [taint] * 3
        self.comparison, self.compared = comparison, {}

    def place_of(self, operand: Operand) -> Place | None:
        if isinstance(operand, Register):
            return None if operand.is_high_byte else operand.number
        return self.slot_of(operand)

    def watch(self, operand: Operand, side: int) -> None:
        """Notes that `operand`, and each copy of it, holds that side of the comparison."""
        if (place := self.place_of(operand)) is None:
            return
        self.compared[place] = side
        for a, b, size in self.state.copies:
            if place not in (a, b):
                continue
            other = b if a == place else a
            if isinstance(other, Slot) and other.size < operand.size:
                # A narrower slot is the whole operand, if that has nothing above it.
                same = size == other.size and values.fits(self.read(operand), size)
            else:
                whole = not isinstance(other, Slot) or other.size == operand.size
                same = whole and size >= operand.size
            if same:
                self.compared[other] = side

    def taint_of(self, code: str) -> int:
        return max(self.state.flags[flag] for flag in FLAGS_READ[code])

    def may_hold(self, code: str) -> bool:
        return self.comparison is None or self.comparison.assuming(code) is not None

    def assume(self, code: str, state: State) -> State:
        """Narrows the compared values in `state` to those for which the condition holds."""
        if self.comparison and (operands := self.comparison.assuming(code)):
            size = self.comparison.size
            for place, side in self.compared.items():
                value = operands[side]
                if value == self.comparison[side]:
                    continue
                if isinstance(place, Slot):
                    state.writable(STACK).write(*place, values.truncate(value, place.size))
                elif size == 8 or values.fits(state.registers[place], size):
                    state.write(place, 8, value)
                else:
                    state.low_parts[place] = size, value
        return state
