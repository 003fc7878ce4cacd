# SPDX-License-Identifier: MIT
"""Times as people write and read them."""

import re
from decimal import Decimal

from fixedtime.errors import UserError

NS_PER_UNIT = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "s": 10**9}
LONGEST_NS = 2**63


def parse_time(text: str, what: str = "time") -> float:
    """The nanoseconds in a positive time such as "1.5 ms". Errors call it `what`."""
    subject = f'{what} "{text}"'
    if "," in text:
        raise UserError(f"{subject} is ambiguous; write a decimal point and no commas, as in 1.5ms")
    match = re.fullmatch(r"([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))\s*([^\W\d]*)", text.strip())
    if not match:
        raise UserError(f"{subject} is not a time; write a number and a unit, as in 1.5ms")
    number, unit = match[1], match[2].lower()
    if not unit:
        raise UserError(f"{subject} has no unit; write {number}ns or {number}us")
    if unit not in NS_PER_UNIT:
        raise UserError(f"{subject} has an unknown unit; use ns, us, ms or s")
    ns = Decimal(number) * NS_PER_UNIT[unit]
    if not 0 < ns < LONGEST_NS:
        raise UserError(f"{subject} is out of range; give a time above zero and under 292 years")
    return float(ns)


def unit_for(ns: float) -> tuple[str, int]:
    """The unit that suits a time, and the nanoseconds in it."""
    unit = next((u for u in ("s", "ms", "µs") if abs(ns) >= 0.9995 * NS_PER_UNIT[u]), "ns")
    return unit, NS_PER_UNIT[unit]


def format_time(ns: float, signed: bool = False) -> str:
    """A time to three significant digits, as in "16.2 µs"."""
    unit, scale = unit_for(ns)
    rounded = Decimal(f"{ns / scale + 0.0:.3g}")
    return f"{rounded:{'+' if signed else ''}f} {unit}"
