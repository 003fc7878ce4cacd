# SPDX-License-Identifier: MIT
"""The few functions outside the file that the audit knows: compilers call them unasked."""

from fixedtime.audit import values
from fixedtime.audit.machine import CannotFollow, Machine
from fixedtime.audit.state import CALLEE_SAVED, RAX, RDI, RDX, RSI, RSP
from fixedtime.audit.values import PUBLIC, UNKNOWN, Value, constant

COPIES = {"memcpy", "memmove", "__memcpy_chk", "__memmove_chk"}
FILLS = {"memset", "__memset_chk"}
WIPES = {"explicit_bzero", "__explicit_bzero_chk"}
NEVER_RETURN = {"abort", "__stack_chk_fail", "__assert_fail", "__chk_fail"}
LONGEST_EXACT = 16384  # a longer copy is a smear


def _chunks(length: Value, unit: int) -> list[tuple[int, int]] | None:
    """Offsets and sizes that cover a known length."""
    if not length.is_constant or not 0 <= length.low <= LONGEST_EXACT:
        return None
    return [(at, min(unit, length.low - at)) for at in range(0, length.low, unit)]


def copy(cpu: Machine, target: Value, source: Value, length: Value) -> None:
    cpu.require_public(length.taint, "the length of a copy")
    if (chunks := _chunks(length, 8)) is None:
        most = values.bounds(length, 8)[1]
        return cpu.store_any(target, most, cpu.load_any(source, most))
    data = [cpu.load(values.add(source, constant(at)), size) for at, size in chunks]
    for (at, size), value in zip(chunks, data, strict=True):
        cpu.store(values.add(target, constant(at)), size, value)


def fill(cpu: Machine, target: Value, value: Value, length: Value, unit: int = 1) -> None:
    cpu.require_public(length.taint, "the length of a fill")
    if (chunks := _chunks(length, 8)) is None:
        return cpu.store_any(target, values.bounds(length, 8)[1], value)
    word = values.concatenate([(unit, value)] * (8 // unit))
    for at, size in chunks:
        cpu.store(values.add(target, constant(at)), size, values.truncate(word, size))


def call(cpu: Machine, name: str) -> None:
    first, second, third = (cpu.state.registers[register] for register in (RDI, RSI, RDX))
    if name in COPIES:
        copy(cpu, first, second, third)
    elif name in FILLS:
        fill(cpu, first, cpu.state.read(RSI, 1), third)
    elif name in WIPES:
        fill(cpu, first, values.ZERO, second)
    else:
        raise CannotFollow(f"the code of {name} is not in this file, or is chosen at load time")
    for register in set(range(16)) - {RSP, *CALLEE_SAVED}:
        cpu.set(register, first if register == RAX else UNKNOWN)
    cpu.set_flags(PUBLIC)
