# SPDX-License-Identifier: MIT
"""The effect of each general-purpose instruction. One that is not listed is not followed."""

from collections.abc import Callable

from fixedtime.audit import library, values
from fixedtime.audit.conditions import CARRY, FLAGS_READ, OPPOSITE, OVERFLOW, Comparison
from fixedtime.audit.decode import Immediate, Memory, Operand, Register
from fixedtime.audit.machine import CannotFollow, Machine
from fixedtime.audit.state import CALLEE_SAVED, RAX, RBP, RCX, RDI, RDX, RETURN_ADDRESS, RSI, RSP
from fixedtime.audit.values import OF_TAINT, PUBLIC, STACK, ZERO, Value, blend, constant

Effect = Callable[..., None]
EFFECTS: dict[str, Effect] = {}


def effect_of(*mnemonics: str) -> Callable[[Effect], Effect]:
    def register(effect: Effect) -> Effect:
        EFFECTS.update(dict.fromkeys(mnemonics, effect))
        return effect

    return register


def _same_register(a: Operand, b: Operand) -> bool:
    return isinstance(a, Register) and isinstance(b, Register) and a == b


def _low_byte(operand: Operand) -> Operand:
    """Compilers move and combine a byte-sized flag together with whatever secret lies above it."""
    return operand._replace(size=1)


def _give_result(cpu: Machine, target: Operand, result: Value, ordered: bool = False) -> None:
    cpu.write(target, result)
    cpu.set_flags(result.taint, Comparison(result, ZERO, target.size, ordered))
    cpu.watch(target, 0)


@effect_of("nop", "endbr64", "pause", "lfence", "sfence", "mfence", "cld")
def _nothing(cpu: Machine) -> None:
    pass


@effect_of("prefetcht0", "prefetcht1", "prefetcht2", "prefetchnta", "prefetchw", "clflush")
def _touch(cpu: Machine, place: Memory) -> None:
    cpu.require_public(cpu.address(place).taint, "an address")


@effect_of("mov", "movabs", "movzx", "movsx", "movsxd", "movnti")
def _move(cpu: Machine, target: Operand, source: Operand) -> None:
    # Code that is not position-independent keeps addresses in 32 bits.
    address = source.value if isinstance(source, Immediate) and source.value.anchor else None
    if address is not None and isinstance(target, Register) and target.size == 4:
        return cpu.set(target.number, address)
    value = cpu.read(source, target.size if isinstance(source, Immediate) else 0)
    if cpu.instruction.mnemonic.startswith("movsx"):
        value = values.sign_extend(value, source.size)
    origin = None if value.taint or value.is_constant else cpu.place_of(source)
    low = cpu.read(_low_byte(source)) if value.taint else value
    cpu.write(target, value)
    if low.taint < value.taint:
        cpu.write(_low_byte(target), low)
    if origin is not None and isinstance(target, Register) and target.size >= 4:
        cpu.state.copies |= {(target.number, origin, min(source.size, target.size))}


@effect_of("cbw", "cwde", "cdqe")
def _extend_accumulator(cpu: Machine) -> None:
    size = {"cbw": 1, "cwde": 2, "cdqe": 4}[cpu.instruction.mnemonic]
    cpu.write(Register(RAX, 2 * size), values.sign_extend(cpu.state.read(RAX, size), size))


@effect_of("cwd", "cdq", "cqo")
def _spread_sign(cpu: Machine) -> None:
    size = {"cwd": 2, "cdq": 4, "cqo": 8}[cpu.instruction.mnemonic]
    sign = values.shift_right(cpu.state.read(RAX, size), 8 * size - 1, size, signed=True)
    cpu.write(Register(RDX, size), sign)


@effect_of("lea")
def _load_address(cpu: Machine, target: Register, source: Memory) -> None:
    if target.size < 8:  # the upper halves do not count, and may hold anything
        base, scaled = (part and Register(part.number, 4) for part in source[:2])
        source = source._replace(base=base, scaled=scaled)
    elif any(part and part.size < 8 for part in (source.base, source.scaled)):
        return cpu.write(target, values.truncate(cpu.sum_of(source), 4))
    cpu.write(target, cpu.sum_of(source))


@effect_of("xchg")
def _exchange(cpu: Machine, a: Operand, b: Operand) -> None:
    if isinstance(b, Memory):  # written first, while its address registers stand
        a, b = b, a
    first, second = cpu.read(a), cpu.read(b)
    cpu.write(a, second)
    cpu.write(b, first)


def push(cpu: Machine, value: Value) -> int:
    """Returns the index of the stack word."""
    top = values.pointer(STACK, cpu.stack_pointer() - 8)
    cpu.set(RSP, top)
    cpu.store(top, 8, value)
    cpu.state.saved.pop(top.low >> 3, None)
    return top.low >> 3


def pop(cpu: Machine) -> Value:
    top = cpu.stack_pointer()
    cpu.set(RSP, values.pointer(STACK, top + 8))
    cpu.state.saved = {word: what for word, what in cpu.state.saved.items() if 8 * word > top}
    return cpu.load(values.pointer(STACK, top), 8)


@effect_of("push")
def _push(cpu: Machine, source: Operand) -> None:
    if source.size == 2:
        raise CannotFollow("a 16-bit push is not followed")
    word = above = push(cpu, cpu.read(source, 8))
    if isinstance(source, Register) and source.number in CALLEE_SAVED:
        # It is a save if only other saves lie between it and the return address.
        saved = cpu.state.saved
        while saved.get(above := above + 1) not in (None, source.number, RETURN_ADDRESS):
            pass
        if saved.get(above) == RETURN_ADDRESS:
            saved[word] = source.number


@effect_of("pop")
def _pop(cpu: Machine, target: Operand) -> None:
    if target.size == 2:
        raise CannotFollow("a 16-bit pop is not followed")
    cpu.write(target, pop(cpu))


@effect_of("leave")
def _leave(cpu: Machine) -> None:
    cpu.set(RSP, cpu.state.registers[RBP])
    cpu.set(RBP, pop(cpu))


@effect_of("add")
def _add(cpu: Machine, target: Operand, source: Operand) -> None:
    size = target.size
    addend = values.sign_extend(cpu.read(source, size), size)
    _give_result(cpu, target, values.add(cpu.read(target), addend, size))


@effect_of("sub", "cmp")
def _subtract(cpu: Machine, target: Operand, source: Operand) -> None:
    a, b = cpu.read(target), cpu.read(source, target.size)
    if _same_register(target, source):
        a = b = ZERO
    cpu.set_flags(max(a.taint, b.taint), Comparison(a, b, target.size))
    cpu.watch(target, 0)
    cpu.watch(source, 1)
    if cpu.instruction.mnemonic == "sub":
        cpu.write(target, values.subtract(a, b, target.size))


@effect_of("inc", "dec")
def _count(cpu: Machine, target: Operand) -> None:
    step, carry = constant(1 if cpu.instruction.mnemonic == "inc" else -1), cpu.state.flags[CARRY]
    _give_result(cpu, target, values.add(cpu.read(target), step, target.size))
    cpu.state.flags[CARRY] = carry


@effect_of("neg")
def _negate(cpu: Machine, target: Operand) -> None:
    _give_result(cpu, target, values.subtract(ZERO, cpu.read(target), target.size))


@effect_of("not")
def _invert(cpu: Machine, target: Operand) -> None:
    cpu.write(target, values.subtract(constant(-1), cpu.read(target), target.size))


@effect_of("adc", "sbb")
def _with_carry(cpu: Machine, target: Operand, source: Operand) -> None:
    combine = values.add if cpu.instruction.mnemonic == "adc" else values.subtract
    a, b, taint = cpu.read(target), cpu.read(source, target.size), cpu.state.flags[CARRY]
    if combine is values.subtract and _same_register(target, source):
        a = b = ZERO
    carry = OF_TAINT[taint] if taint else values.number(0, 1)
    _give_result(cpu, target, combine(combine(a, b, target.size), carry, target.size))


@effect_of("adcx", "adox")
def _with_one_flag(cpu: Machine, target: Operand, source: Operand) -> None:
    flag = CARRY if cpu.instruction.mnemonic == "adcx" else OVERFLOW
    result = blend([cpu.read(target), cpu.read(source), OF_TAINT[cpu.state.flags[flag]]])
    cpu.write(target, result)
    cpu.state.flags[flag], cpu.comparison = result.taint, None


@effect_of("clc", "stc")
def _set_carry(cpu: Machine) -> None:
    cpu.state.flags[CARRY], cpu.comparison = PUBLIC, None


def _aligned(target: Operand, address: Value, mask: Value) -> Value | None:
    """An address rounded down to a power of two, if that is what the mask does."""
    unit = -mask.low
    if not (address.anchor and mask.is_constant and 0 < unit <= 4096 and not unit & (unit - 1)):
        return None
    # The ABI aligns the stack to 16; a frame that aligns itself further works at any address.
    if address.anchor == STACK and (unit <= 16 or target == Register(RSP, 8)):
        return address._replace(low=address.low & -unit, high=address.high & -unit)
    return values.subtract(address, values.number(0, unit - 1))


@effect_of("and", "or", "xor", "test")
def _logic(cpu: Machine, target: Operand, source: Operand) -> None:
    mnemonic, size = cpu.instruction.mnemonic, target.size
    operation = "and" if mnemonic == "test" else mnemonic
    b = cpu.read(source, size)
    # After setcc, the bytes that a small mask removes may hold an old secret.
    a = cpu.read(target, 1 if operation == "and" and values.fits(b, 1) else size)
    if _same_register(target, source):
        result = ZERO if operation == "xor" else a
    else:
        rounded = _aligned(target, a, b) if mnemonic == "and" else None
        result = rounded or values.bitwise(operation, a, b, size)
    if mnemonic != "test":
        low = result
        if result.taint:
            low = blend((cpu.read(_low_byte(target)), cpu.read(_low_byte(source))))
        _give_result(cpu, target, result, ordered=True)
        if low.taint < result.taint:
            cpu.write(_low_byte(target), low)
    else:
        cpu.set_flags(result.taint, Comparison(result, ZERO, size))
        if _same_register(target, source):
            cpu.watch(target, 0)
    cpu.state.flags[CARRY] = cpu.state.flags[OVERFLOW] = PUBLIC


def _shifted(kind: str, value: Value, count: Value, size: int) -> Value:
    if not count.is_constant:
        mixed = blend((value, count))
        if kind != "shr" or mixed.taint:
            return mixed
        return values.number(0, values.bounds(value, size)[1], size, mixed.regions)
    places = count.low & (63 if size == 8 else 31)
    if kind in ("shr", "sar"):
        return values.shift_right(value, places, size, signed=kind == "sar")
    return values.multiply(value, constant(1 << places), size) if places else value


def _keep_flags_too(cpu: Machine, taint: int) -> None:
    """For an instruction that leaves some flags alone, or undefined."""
    cpu.state.flags = [max(taint, old) for old in cpu.state.flags]
    cpu.comparison = None


@effect_of("shl", "sal", "shr", "sar")
def _shift(cpu: Machine, target: Operand, source: Operand) -> None:
    value, count = cpu.read(target), cpu.read(source, 1)
    result = _shifted(cpu.instruction.mnemonic, value, count, target.size)
    if count.is_constant and count.low & 31:
        _give_result(cpu, target, values.truncate(result, target.size))
    else:
        cpu.write(target, result)
        _keep_flags_too(cpu, result.taint)


@effect_of("shlx", "shrx", "sarx")
def _shift_without_flags(cpu: Machine, target: Operand, source: Operand, count: Operand) -> None:
    kind = cpu.instruction.mnemonic[:3]
    cpu.write(target, _shifted(kind, cpu.read(source), cpu.read(count, 1), target.size))


@effect_of("rol", "ror", "rcl", "rcr", "shld", "shrd", "bsf", "bsr")
def _mix_into(cpu: Machine, target: Operand, *sources: Operand) -> None:
    inputs = [cpu.read(operand) for operand in (target, *sources)]
    if cpu.instruction.mnemonic.startswith("rc"):
        inputs.append(OF_TAINT[cpu.state.flags[CARRY]])
    cpu.write(target, blend(inputs))
    _keep_flags_too(cpu, blend(inputs).taint)


@effect_of("bt", "bts", "btr", "btc")
def _test_bit(cpu: Machine, target: Operand, bit: Operand) -> None:
    if isinstance(target, Memory) and isinstance(bit, Register):
        cpu.require_public(cpu.read(bit).taint, "an address")
        raise CannotFollow("a bit string in memory is not followed")
    result = blend((cpu.read(target), cpu.read(bit, 1)))
    if cpu.instruction.mnemonic != "bt":
        cpu.write(target, result)
    _keep_flags_too(cpu, result.taint)
    cpu.state.flags[CARRY] = result.taint


@effect_of("bswap", "movbe", "rorx", "crc32", "pdep", "pext")
def _permute(cpu: Machine, target: Operand, *sources: Operand) -> None:
    mnemonic = cpu.instruction.mnemonic
    result = blend(map(cpu.read, (target, *sources) if mnemonic in ("bswap", "crc32") else sources))
    if mnemonic in ("pdep", "pext"):  # microcoded on AMD's Zen 1 and 2, a step for each set bit
        cpu.require_public(cpu.read(sources[1]).taint, "the latency of a bit deposit or extract")
    cpu.write(target, result)


@effect_of("popcnt", "lzcnt", "tzcnt", "andn", "bextr", "bzhi", "blsi", "blsr", "blsmsk")
def _compute_bits(cpu: Machine, target: Operand, *sources: Operand) -> None:
    result = blend(map(cpu.read, sources))
    if cpu.instruction.mnemonic.endswith("cnt") and not result.taint:
        result = values.number(0, 64)
    cpu.write(target, result)
    cpu.set_flags(result.taint)


@effect_of("mul", "imul")
def _multiply(cpu: Machine, *operands: Operand) -> None:
    size = operands[0].size
    if len(operands) > 1:
        a, b = (cpu.read(operand, size) for operand in operands[-2:])
        cpu.write(operands[0], values.multiply(a, b, size))
    else:
        a, b = cpu.state.read(RAX, size), cpu.read(operands[0])
        _give_pair(cpu, size, values.multiply(a, b, size), blend((a, b)))
    _keep_flags_too(cpu, max(a.taint, b.taint))
    cpu.state.flags[CARRY] = cpu.state.flags[OVERFLOW] = max(a.taint, b.taint)


def _give_pair(cpu: Machine, size: int, low: Value, high: Value) -> None:
    cpu.write(Register(RAX, size), low)
    cpu.write(Register(RAX, 1, True) if size == 1 else Register(RDX, size), high)


@effect_of("mulx")
def _multiply_without_flags(cpu: Machine, high: Operand, low: Operand, source: Operand) -> None:
    product = blend((cpu.state.read(RDX, source.size), cpu.read(source)))
    cpu.write(low, product)
    cpu.write(high, product)


@effect_of("div", "idiv")
def _divide(cpu: Machine, source: Operand) -> None:
    size, divisor = source.size, cpu.read(source)
    upper = cpu.state.read(RAX, 2) if size == 1 else cpu.state.read(RDX, size)
    remainder = quotient = blend((cpu.state.read(RAX, size), upper, divisor))
    cpu.require_public(quotient.taint, "the latency of a division")
    if cpu.instruction.mnemonic == "div" and not quotient.taint:
        most = max(values.bounds(divisor, size)[1] - 1, 0)
        remainder = values.number(0, most, size, quotient.sources)
    _give_pair(cpu, size, quotient, remainder)
    _keep_flags_too(cpu, quotient.taint)


@effect_of(*(f"set{code}" for code in FLAGS_READ))
def _set_byte(cpu: Machine, target: Operand) -> None:
    code = cpu.instruction.mnemonic.removeprefix("set")
    outcome = values.number(int(not cpu.may_hold(OPPOSITE[code])), int(cpu.may_hold(code)))
    cpu.write(target, OF_TAINT[taint] if (taint := cpu.taint_of(code)) else outcome)


@effect_of(*(f"cmov{code}" for code in FLAGS_READ))
def _move_if(cpu: Machine, target: Operand, source: Operand) -> None:
    code = cpu.instruction.mnemonic.removeprefix("cmov")
    choices = []
    for operand, condition in (source, code), (target, OPPOSITE[code]):
        value = cpu.read(operand)  # memory is read even if the move is not made
        narrowed = cpu.comparison.assuming(condition) if cpu.comparison else ()
        if narrowed and cpu.comparison and isinstance(operand, Register):
            side = cpu.compared.get(operand.number)
            if side is not None and cpu.comparison.size == operand.size:
                value = narrowed[side]
        if narrowed is not None:
            choices.append(value)
    taint = cpu.taint_of(code)
    result = blend([OF_TAINT[taint], *choices]) if taint else values.join(choices[0], choices[-1])
    cpu.write(target, result)


# The direction flag is clear, since "std" is not followed.
@effect_of(*(f"{kind}{width}" for kind in ("movs", "stos") for width in "bwdq"))
def _string(cpu: Machine, target: Memory, source: Operand) -> None:
    count = cpu.state.registers[RCX] if cpu.instruction.repeats else constant(1)
    length, start = values.multiply(count, constant(target.size)), cpu.address(target)
    if isinstance(source, Memory):
        library.copy(cpu, start, cpu.address(source), length)
        cpu.set(RSI, values.add(cpu.address(source), length))
    else:
        library.fill(cpu, start, cpu.read(source), length, target.size)
    cpu.set(RDI, values.add(start, length))
    if cpu.instruction.repeats:
        cpu.set(RCX, ZERO)
