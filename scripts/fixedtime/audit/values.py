# SPDX-License-Identifier: MIT
"""What the audit knows about up to eight bytes: their secrecy, range and provenance."""

from collections.abc import Iterable
from typing import NamedTuple

# MAYBE is a secret that may have come only from the audit's own imprecision.
PUBLIC, MAYBE, SECRET = range(3)

MIN, MAX = -(1 << 63), (1 << 63) - 1
NOWHERE: frozenset[str] = frozenset()

# Names of memory regions. Each argument has one too; see is_pointer().
STACK, IMAGE, HEAP = "stack", "image", "heap"


class Value(NamedTuple):
    """A number from `low` to `high`, added to the address of the region `anchor` if there is one.

    Ranges of eight bytes are signed, and narrower ones unsigned. A value with
    no anchor may still point anywhere into its `sources`.
    """

    taint: int
    anchor: str | None
    low: int
    high: int
    sources: frozenset[str]

    @property
    def is_constant(self) -> bool:
        return self.low == self.high and self.anchor is None

    @property
    def regions(self) -> frozenset[str]:
        return self.sources if self.anchor is None else frozenset([self.anchor])


# Nothing else is kept about a secret, since any use of it as an address is a finding.
OF_TAINT = [Value(taint, None, MIN, MAX, NOWHERE) for taint in (PUBLIC, MAYBE, SECRET)]
UNKNOWN = OF_TAINT[PUBLIC]
ZERO = Value(PUBLIC, None, 0, 0, NOWHERE)


def is_pointer(region: str) -> bool:
    """Regions named "arg..." stand for values that may turn out to be plain integers."""
    return not region.startswith("arg")


def pointer(region: str, offset: int = 0) -> Value:
    return Value(PUBLIC, region, offset, offset, NOWHERE)


def _fit(low: int, high: int, first: int, count: int) -> tuple[int, int]:
    """The range, modulo `count`, within the window that starts at `first`."""
    start = (low - first) % count + first
    end = start + high - low
    return (start, end) if end < first + count else (first, first + count - 1)


def number(low: int, high: int, size: int = 8, sources: frozenset[str] = NOWHERE) -> Value:
    low, high = _fit(low, high, MIN if size == 8 else 0, 1 << 8 * size)
    if low == high:
        sources = NOWHERE
    elif sources and high - low < 1 << 32:
        sources = frozenset(filter(is_pointer, sources))
    return Value(PUBLIC, None, low, high, sources)


def constant(value: int, size: int = 8) -> Value:
    return number(value, value, size)


def bounds(value: Value, size: int, signed: bool = False) -> tuple[int, int]:
    """The range of the value's low `size` bytes."""
    count = 1 << 8 * size
    first = -count // 2 if signed else 0
    if value.anchor:
        return first, first + count - 1
    return _fit(value.low, value.high, first, count)


def fits(value: Value, size: int) -> bool:
    """Whether all but the low `size` bytes are known to be zero."""
    return value.anchor is None and value.low >= 0 and not value.high >> 8 * size


def truncate(value: Value, size: int) -> Value:
    if size == 8 or value.taint or fits(value, size):
        return value
    return number(*bounds(value, size), size, value.regions)


def sign_extend(value: Value, size: int) -> Value:
    if size == 8 or value.taint:
        return value
    return number(*bounds(value, size, signed=True), 8, value.regions)


def blend(values: Iterable[Value]) -> Value:
    """Any function of the values."""
    taint, sources = PUBLIC, NOWHERE
    for value in values:
        if value.taint > taint:
            taint = value.taint
        elif value.anchor or value.sources:
            sources |= value.regions
    return Value(PUBLIC, None, MIN, MAX, sources) if sources and not taint else OF_TAINT[taint]


def join(a: Value, b: Value) -> Value:
    """One value or the other."""
    if a == b:
        return a
    if a.taint or b.taint or a.anchor != b.anchor:
        return blend((a, b))
    return Value(PUBLIC, a.anchor, min(a.low, b.low), max(a.high, b.high), a.sources | b.sources)


def widen(old: Value, new: Value, likely: Iterable[int] = ()) -> Value:
    """Like join(), but a range that grows jumps to the next limit, so that loops settle.

    `likely` holds further limits to try.
    """
    if old == new:
        return old
    both = join(old, new)
    low, high = both.low, both.high
    if low < old.low:
        low = 0 if low >= 0 and not both.anchor else MIN
    if high > old.high:
        limits = [MAX] if both.anchor else [(1 << 31) - 1, (1 << 32) - 1, MAX]
        high = min(limit for limit in (*likely, *limits) if limit >= high)
    return both._replace(low=low, high=high)


def _displace(base: Value, offset: Value, sign: int) -> Value | None:
    """`base` plus or minus `offset`, if the result stays in the region of `base`."""
    if base.anchor is None:
        return None
    if is_pointer(base.anchor):
        # Compilers do reach q as p + (q - p).
        if base.anchor in offset.regions or (offset.anchor and is_pointer(offset.anchor)):
            return None
    elif offset.regions:
        return None
    least, most = sorted(sign * end for end in bounds(offset, 8, signed=True))
    low, high = base.low + least, base.high + most
    if (low < MIN or high > MAX) and not is_pointer(base.anchor):
        low, high = MIN, MAX
    return Value(PUBLIC, base.anchor, min(max(low, MIN), MAX), max(min(high, MAX), MIN), NOWHERE)


def add(a: Value, b: Value, size: int = 8) -> Value:
    if a.taint or b.taint:
        return blend((a, b))
    # Most sums are a known place and a constant, as for a slot on the stack.
    is_step = a.anchor and size == 8 and b.is_constant and not b.sources
    if is_step and a.low + b.low >= MIN and a.high + b.low <= MAX:
        return Value(PUBLIC, a.anchor, a.low + b.low, a.high + b.low, NOWHERE)
    if a.anchor or b.anchor:
        return truncate(_displace(a, b, 1) or _displace(b, a, 1) or blend((a, b)), size)
    return number(a.low + b.low, a.high + b.high, size, a.sources | b.sources)


def subtract(a: Value, b: Value, size: int = 8) -> Value:
    if a.taint or b.taint:
        return blend((a, b))
    if a.anchor != b.anchor:
        return truncate(_displace(a, b, -1) or blend((a, b)), size)
    return number(a.low - b.high, a.high - b.low, size, a.sources | b.sources)


def multiply(a: Value, b: Value, size: int = 8) -> Value:
    if a.taint or b.taint:
        return blend((a, b))
    corners = [x * y for x in bounds(a, size, True) for y in bounds(b, size, True)]
    return number(min(corners), max(corners), size, a.regions | b.regions)


def shift_right(value: Value, count: int, size: int, signed: bool = False) -> Value:
    if value.taint or not count:
        return truncate(value, size)
    low, high = bounds(value, size, signed)
    return number(low >> count, high >> count, size, value.regions)


def bitwise(operation: str, a: Value, b: Value, size: int) -> Value:
    """`operation` is "and", "or" or "xor"."""
    ones = (1 << 8 * size) - 1
    (a_low, a_high), (b_low, b_high) = bounds(a, size), bounds(b, size)
    if operation == "and" and 0 in (a_high, b_high):
        return ZERO
    if operation == "or" and ones in (a_low, b_low):
        return constant(ones, size)
    if a.taint or b.taint:
        return blend((a, b))
    if a_low == a_high and b_low == b_high:
        exact = {"and": a_low & b_low, "or": a_low | b_low, "xor": a_low ^ b_low}
        return constant(exact[operation], size)
    if operation == "and":
        return number(0, min(a_high, b_high), size, a.regions | b.regions)
    return number(0, (1 << (a_high | b_high).bit_length()) - 1, size, a.regions | b.regions)


def extract(value: Value, offset: int, size: int) -> Value:
    """`size` bytes of the value, from its byte `offset`."""
    return truncate(shift_right(value, 8 * offset, 8) if offset else value, size)


def concatenate(parts: list[tuple[int, Value]]) -> Value:
    """The value made of (size, value) parts, the lowest first."""
    if len(parts) == 1:
        return parts[0][1]
    if all(part == ZERO for _, part in parts[1:]):
        return truncate(parts[0][1], parts[0][0])
    total = shift = 0
    for size, part in parts:
        total |= bounds(part, size)[0] << shift
        shift += 8 * size
    if all(part.is_constant for _, part in parts):
        return constant(total, shift // 8)
    return truncate(blend(part for _, part in parts), shift // 8)
