# SPDX-License-Identifier: MIT
"""The instructions that keep a secret register a sum, and what is public when its terms cancel."""

from fixedtime.audit.conditions import RESULT, Comparison
from fixedtime.audit.decode import Immediate, Instruction, Memory, Register
from fixedtime.audit.linear import NOTHING, Sum
from fixedtime.audit.machine import Machine
from fixedtime.audit.values import PUBLIC, ZERO, constant

SIGNS = {"add": 1, "inc": 1, "sub": -1, "cmp": -1, "dec": -1}
LINEAR = {*SIGNS, "mov", "lea", "neg", "not", "shl", "sal", "imul"}
ONE = Sum(constant(1))


def result_of(cpu: Machine, instruction: Instruction) -> Sum | None:
    """Before the instruction runs: its result, if that is a sum with a secret among its parts."""
    mnemonic, operands = instruction.mnemonic, instruction.operands
    if mnemonic not in LINEAR or not isinstance(target := operands[0], Register) or target.size < 4:
        return None
    size, last = target.size, operands[-1]
    if mnemonic == "lea" and isinstance(last, Memory):
        parts = (part for part in (last.base, last.scaled) if isinstance(part, Register))
        return cpu.exact_sum(last, size) if any(cpu.read(part).taint for part in parts) else None
    inputs = operands[1:] if mnemonic == "mov" or len(operands) == 3 else operands
    if not any(isinstance(each, Register) and cpu.read(each).taint for each in inputs):
        return None
    a, b = cpu.exact(inputs[0], size), cpu.exact(last, size)
    if not a or not b:
        return None
    if mnemonic in SIGNS:
        return a.plus(b if len(operands) > 1 else ONE, SIGNS[mnemonic], size)
    if mnemonic in ("mov", "neg", "not"):
        start = Sum(constant(-1)) if mnemonic == "not" else NOTHING
        return start.plus(a, 1 if mnemonic == "mov" else -1, size)
    if not isinstance(last, Immediate) or not last.value.is_constant:
        return None
    factor = last.value.low if mnemonic == "imul" else 1 << (last.value.low % (8 * size))
    return NOTHING.plus(a, factor, size)


def apply(cpu: Machine, instruction: Instruction, result: Sum) -> None:
    """After the instruction has run. The carry and the overflow of a sum of secrets stay secret."""
    target = instruction.operands[0]
    assert isinstance(target, Register)
    if instruction.mnemonic != "cmp":
        if result.terms:
            cpu.state.sums[target.number] = result
        else:
            cpu.write(target, result.public)
    if instruction.mnemonic in SIGNS and not result.terms:
        cpu.state.flags[RESULT] = PUBLIC
        cpu.comparison, cpu.compared = Comparison(result.public, ZERO, target.size, False), {}
