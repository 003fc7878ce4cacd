# SPDX-License-Identifier: MIT
"""The effect of SSE and AVX instructions.

Moves keep each eight-byte lane apart, since compilers copy pointers and
counters that way. Any other instruction spreads its inputs over its result.
"""

import re

from fixedtime.audit import values
from fixedtime.audit.decode import Instruction, Memory, Operand, Vector
from fixedtime.audit.machine import CannotFollow, Machine
from fixedtime.audit.scalar import Effect
from fixedtime.audit.state import Lanes
from fixedtime.audit.values import ZERO, blend

# These match a mnemonic without the "v" of its AVX form.
MOVE = re.compile(r"mov([au]p[sd]|dq[au]|nt(dqa?|p[sd]))|lddqu")
OVERWRITES = re.compile(
    r"pshuf(d|[lh]w)|pmov[sz]x\w\w|pabs[bwd]|aes(imc|keygenassist)|pmovmskb|movmskp[sd]"
    r"|pextr[bwdq]|extractps|mov(d|s[lh])dup|phminposuw|p?broadcast\w+"
)
COMBINES = re.compile(
    r"p(add|sub)(u?s)?[bwdq]|pandn?|px?or|(andn?|x?or)p[sd]|ps(ll|rl|ra)v?[wdq]|ps[lr]ldq"
    r"|pmul(l[wd]|hu?w|hrsw|u?dq)|pmadd(wd|ubsw)|pcmp(eq|gt)[bwdq]|p(min|max)[su][bwd]|pavg[bw]"
    r"|psadbw|mpsadbw|psign[bwd]|ph(add|sub)(s?w|d)|pack[su]s(wb|dw)|punpck[lh]\w+|unpck[lh]p[sd]"
    r"|pshufb|shufp[sd]|palignr|pblend(w|d|vb)|blendv?p[sd]|pinsr[bwdq]|insertps"
    r"|perm(d|q|p[sd]|ilp[sd]|2[if]128)|aes(enc|dec)(last)?|pclmul\w+|sha(1|256)\w+"
)
FLOATING = re.compile(
    r"(add|sub|mul|div|sqrt|rcp|rsqrt|min|max|round|cmp\w*|hadd|hsub|addsub)[sp][sd]|cvt\w+"
)
COMPARES = re.compile(r"ptest|testp[sd]|u?comis[sd]")
CANCELS = re.compile(r"pxor|xorp[sd]|psub(u?s)?[bwdq]|pandn|pcmp(gt|eq)[bwdq]")
READS_XMM0 = {"pblendvb", "blendvps", "blendvpd", "sha256rnds2"}


def _name(cpu: Machine) -> str:
    return cpu.instruction.mnemonic.removeprefix("v")


def _is_avx(cpu: Machine) -> bool:
    return cpu.instruction.mnemonic.startswith("v")


def _read(cpu: Machine, operand: Operand) -> Lanes:
    if isinstance(operand, Vector):
        return cpu.state.vectors[operand.number][: operand.size // 8]
    if not isinstance(operand, Memory) or operand.size <= 8:
        return (cpu.read(operand),)
    address = cpu.address(operand)
    offsets = range(0, operand.size, 8)
    return tuple(cpu.load(values.add(address, values.constant(at)), 8) for at in offsets)


def _write(cpu: Machine, operand: Operand, lanes: Lanes) -> None:
    if isinstance(operand, Vector):
        lanes = lanes[: operand.size // 8]
        rest = (ZERO,) * 4 if _is_avx(cpu) else cpu.state.vectors[operand.number]
        cpu.state.vectors[operand.number] = lanes + rest[len(lanes) :]
    elif not isinstance(operand, Memory) or operand.size <= 8:
        cpu.write(operand, values.truncate(lanes[0], operand.size))
    else:
        address = cpu.address(operand)
        for index in range(operand.size // 8):
            cpu.store(values.add(address, values.constant(8 * index)), 8, lanes[index])


def _move(cpu: Machine, target: Operand, source: Operand) -> None:
    _write(cpu, target, _read(cpu, source))


def _move_low(cpu: Machine, target: Operand, *sources: Operand) -> None:
    """movd, movq, movss and movsd."""
    name, low = _name(cpu), _read(cpu, sources[-1])[0]
    is_wide = name in ("movq", "movsd") or 8 in (target.size, sources[-1].size)
    low, high = low if is_wide else values.truncate(low, 4), ZERO
    if name.startswith("movs") and isinstance(target, Vector) and isinstance(sources[-1], Vector):
        old_low, high = _read(cpu, (target, *sources)[-2])
        low = low if is_wide else blend((low, old_low))
    _write(cpu, target, (low, high))


# Which lanes of the first input (0, 1) and of the second (2, 3) make the result.
HALVES = {
    **dict.fromkeys(["movlps", "movlpd"], (2, 1)),
    **dict.fromkeys(["movhps", "movhpd", "movlhps", "punpcklqdq", "unpcklpd"], (0, 2)),
    **dict.fromkeys(["punpckhqdq", "unpckhpd"], (1, 3)),
    "movhlps": (3, 1),
}


def _move_halves(cpu: Machine, target: Operand, *sources: Operand) -> None:
    if isinstance(target, Memory):
        half = _read(cpu, sources[0])[_name(cpu).startswith("movh")]
        return cpu.store(cpu.address(target), 8, half)
    if target.size == 32:
        return _mix(cpu, target, *sources)
    first, second = (_read(cpu, operand) for operand in (target, *sources)[-2:])
    _write(cpu, target, tuple((first + second)[lane] for lane in HALVES[_name(cpu)]))


def _move_part(cpu: Machine, target: Operand, *sources: Operand) -> None:
    """Inserts or extracts one lane, or one half of a 32-byte register."""
    *inputs, selector = sources
    width = 1 if _name(cpu).endswith("q") else 2
    start = (cpu.read(selector, 1).low & 1) * width
    if "ext" in _name(cpu):
        return _write(cpu, target, _read(cpu, inputs[0])[start : start + width])
    whole, part = (_read(cpu, operand) for operand in (target, *inputs)[-2:])
    _write(cpu, target, whole[:start] + part[:width] + whole[start + width :])


def _mix(cpu: Machine, target: Operand, *sources: Operand) -> None:
    name = _name(cpu)
    keeps_target = not _is_avx(cpu) and not OVERWRITES.fullmatch(name)
    inputs = [target, *sources] if keeps_target and isinstance(target, Vector) else [*sources]
    if name in READS_XMM0 and not _is_avx(cpu):
        inputs.append(Vector(0, 16))
    if CANCELS.fullmatch(name) and isinstance(inputs[1], Vector) and inputs[0] == inputs[1]:
        result = values.constant(-1) if name.startswith("pcmpeq") else ZERO
    else:
        result = blend(lane for operand in inputs for lane in _read(cpu, operand))
    if FLOATING.fullmatch(name):
        # A conversion only carries the rest of its target along.
        used = blend(_read(cpu, sources[-1])) if name.startswith("cvt") else result
        cpu.require_public(used.taint, "the latency of floating-point arithmetic")
    _write(cpu, target, (result,) * 4)


def _compare(cpu: Machine, a: Operand, b: Operand) -> None:
    cpu.set_flags(blend(_read(cpu, a) + _read(cpu, b)).taint)


def _clear(cpu: Machine) -> None:
    kept = 2 if _name(cpu) == "zeroupper" else 0
    cpu.state.vectors = [lanes[:kept] + (ZERO,) * (4 - kept) for lanes in cpu.state.vectors]


def _selective_access(cpu: Machine, first: Operand, second: Operand, mask: Operand) -> None:
    """A gather or a masked move."""
    if isinstance(second, Memory) and isinstance(second.scaled, Vector):
        # Capstone does not always give the index register's full width.
        indexes = cpu.state.vectors[second.scaled.number][: max(second.scaled.size, mask.size) // 8]
        choice = indexes + _read(cpu, mask)
    else:
        choice = _read(cpu, second)
    cpu.require_public(blend(choice).taint, "an address")
    raise CannotFollow("gathers and masked moves are not followed")


def effect_of(instruction: Instruction) -> Effect | None:
    name = instruction.mnemonic.removeprefix("v")
    if name in ("zeroupper", "zeroall"):
        return _clear
    if not any(isinstance(operand, Vector) for operand in instruction.operands):
        return None
    if MOVE.fullmatch(name):
        return _move
    if name in ("movd", "movq", "movss", "movsd"):
        return _move_low
    if name in HALVES:
        return _move_halves
    if re.fullmatch(r"p(ins|ext)rq|(insert|extract)[if]128", name):
        return _move_part
    if re.fullmatch(r"p?gather\w+|p?maskmov(d|q|p[sd])", name):
        return _selective_access
    if COMPARES.fullmatch(name):
        return _compare
    if any(kind.fullmatch(name) for kind in (OVERWRITES, COMBINES, FLOATING)):
        return _mix
    return None
