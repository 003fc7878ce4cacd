# SPDX-License-Identifier: MIT
"""x86 condition codes: which flags each reads, and what its outcome says about the operands."""

from typing import NamedTuple

from fixedtime.audit.values import ZERO, Value, bounds, is_pointer, number

# The zero, sign and parity flags always change together.
CARRY, OVERFLOW, RESULT = range(3)

_PAIRS = {
    ("e", "ne"): (RESULT,),
    ("s", "ns"): (RESULT,),
    ("p", "np"): (RESULT,),
    ("o", "no"): (OVERFLOW,),
    ("b", "ae"): (CARRY,),
    ("be", "a"): (CARRY, RESULT),
    ("l", "ge"): (OVERFLOW, RESULT),
    ("le", "g"): (OVERFLOW, RESULT),
}
FLAGS_READ = {code: flags for pair, flags in _PAIRS.items() for code in pair}
OPPOSITE = {code: other for pair in _PAIRS for code, other in (pair, pair[::-1])}

# For each order: whether it is signed, whether the operands swap, and the least b - a.
_ORDERS = {
    "b": (False, False, 1),
    "be": (False, False, 0),
    "a": (False, True, 1),
    "ae": (False, True, 0),
    "l": (True, False, 1),
    "le": (True, False, 0),
    "g": (True, True, 1),
    "ge": (True, True, 0),
}
Range = tuple[int, int]


class Comparison(NamedTuple):
    """The flags are those of a - b; unless `ordered`, only the zero and sign flags are."""

    a: Value
    b: Value
    size: int
    ordered: bool = True

    def assuming(self, code: str) -> tuple[Value, Value] | None:
        """The operands where the condition holds; None if it cannot."""
        a, b, size = self.a, self.b, self.size
        if code in ("s", "ns") and b == ZERO:
            code = "l" if code == "s" else "ge"
        elif code not in ("e", "ne") and not (code in _ORDERS and self.ordered):
            return a, b
        if a.taint or b.taint:
            return a, b

        if a.anchor and a.anchor == b.anchor:
            if not is_pointer(a.anchor) and code in _ORDERS:
                return a, b  # an integer can wrap around
            ranges = _narrow(code, (a.low, a.high), (b.low, b.high))
            if ranges is None:
                return None
            (a_low, a_high), (b_low, b_high) = ranges
            return a._replace(low=a_low, high=a_high), b._replace(low=b_low, high=b_high)

        signed = _ORDERS[code][0] if code in _ORDERS else size == 8
        ranges = _narrow(code, bounds(a, size, signed), bounds(b, size, signed))
        if ranges is None:
            return None
        return _within(a, ranges[0], size), _within(b, ranges[1], size)


def _narrow(code: str, a: Range, b: Range) -> tuple[Range, Range] | None:
    if code == "e":
        a = b = max(a[0], b[0]), min(a[1], b[1])
    elif code == "ne":
        a, b = _without(a, b), _without(b, a)
    else:
        _, swapped, gap = _ORDERS[code]
        less, more = (b, a) if swapped else (a, b)
        less, more = (less[0], min(less[1], more[1] - gap)), (max(more[0], less[0] + gap), more[1])
        a, b = (more, less) if swapped else (less, more)
    return (a, b) if a[0] <= a[1] and b[0] <= b[1] else None


def _without(a: Range, b: Range) -> Range:
    return (a[0] + (a[0] == b[0]), a[1] - (a[1] == b[0])) if b[0] == b[1] else a


def _within(value: Value, limits: Range, size: int) -> Value:
    narrowed = number(*limits, size, value.regions)
    if value.anchor:
        small = narrowed.low >= 0 and narrowed.high < 1 << 32
        return narrowed if small and not is_pointer(value.anchor) else value
    return narrowed if narrowed.high - narrowed.low < value.high - value.low else value
