# SPDX-License-Identifier: MIT
"""Follows secrets through sums, so that those which cancel are seen to.

gcc counts a masked scan of a table from minus the secret, and adds the secret to the table's
address. Each address, and the loop's end, is then made of two secrets and is yet public.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from fixedtime.audit import values
from fixedtime.audit.values import ZERO, Value

_names = itertools.count()


class Sum(NamedTuple):
    """A register's low `size` bytes: a public part, and multiples of secrets that have names."""

    public: Value
    terms: frozenset[tuple[int, int]] = frozenset()  # name, factor
    size: int = 8

    def plus(self, other: "Sum", factor: int, size: int) -> "Sum":
        """This, and `factor` times the other."""
        terms = dict(self.terms)
        for name, times in other.terms:
            terms[name] = terms.get(name, 0) + factor * times
        kept = ((name, times % (1 << 8 * size)) for name, times in terms.items())
        part = other.public
        if abs(factor) != 1:
            part = values.multiply(part, values.constant(abs(factor)), size)
        combine = values.subtract if factor < 0 else values.add
        return Sum(combine(self.public, part, size), frozenset(t for t in kept if t[1]), size)


NOTHING = Sum(ZERO)


def unknown() -> Sum:
    """A secret with a new name. A loop's next round gets another, so the two never cancel."""
    return Sum(ZERO, frozenset([(next(_names), 1)]))


def merged(
    a: dict[int, Sum], b: dict[int, Sum], merge: Callable[[Value, Value], Value]
) -> dict[int, Sum]:
    """What holds of each register on either of two paths."""
    return {
        register: mine._replace(public=merge(mine.public, b[register].public))
        for register, mine in a.items()
        if register in b and mine[1:] == b[register][1:]
    }
