# SPDX-License-Identifier: MIT
"""The contents of one region of memory, such as the stack or what an argument points to."""

from collections.abc import Callable, Container, Iterable
from itertools import pairwise

from fixedtime.audit.values import Value, blend, concatenate, extract, truncate

Piece = tuple[int, int, Value]  # offset, size, contents
Word = tuple[Piece, ...]  # covers eight aligned bytes
Initial = Callable[[int, int], Value]  # what lay from one offset up to another at entry
Merge = Callable[[Value, Value], Value]


def _slice(word: Word, start: int, end: int) -> list[Piece]:
    pieces = []
    for offset, size, value in word:
        first, last = max(offset, start), min(offset + size, end)
        if last - first == size:
            pieces.append((offset, size, value))
        elif first < last:
            pieces.append((first, last - first, extract(value, first - offset, last - first)))
    return pieces


def _joined(pieces: list[Piece]) -> Value:
    return concatenate([(size, value) for _, size, value in pieces])


class Region:
    """Words written at known offsets; elsewhere the first contents, under any smears.

    A smear is a write that fell somewhere in a range. It adds to what is there
    and replaces nothing.
    """

    def __init__(self, initial: Initial) -> None:
        self.initial = initial
        self.words: dict[int, Word] = {}
        self.smears: dict[tuple[int, int], Value] = {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Region) and (self.words, self.smears) == (
            other.words,
            other.smears,
        )

    def copy(self) -> "Region":
        twin = Region(self.initial)
        twin.words, twin.smears = self.words.copy(), self.smears.copy()
        return twin

    def _unwritten(self, start: int, end: int) -> Value:
        over = [value for (low, high), value in self.smears.items() if low < end and start < high]
        return blend([self.initial(start, end), *over]) if over else self.initial(start, end)

    def _word(self, index: int) -> Word:
        if word := self.words.get(index):
            return word
        start = 8 * index
        edges = {edge for ends in self.smears for edge in ends if start < edge < start + 8}
        cuts = pairwise(sorted({start, start + 8, *edges}))
        return tuple((a, b - a, truncate(self._unwritten(a, b), b - a)) for a, b in cuts)

    def _written(self, start: int, end: int) -> list[int]:
        span = range(start >> 3, (end + 7) >> 3)
        if span.stop - span.start < len(self.words):
            return [index for index in span if index in self.words]
        return [index for index in self.words if index in span]

    def read(self, start: int, size: int) -> Value:
        first, last = start >> 3, (start + size - 1) >> 3
        word = self.words.get(first, ())
        for offset, length, value in word:
            if offset == start and length == size:
                return truncate(value, size)
        if not word and last not in self.words:
            return truncate(self._unwritten(start, start + size), size)
        word = self._word(first) + (self._word(last) if last != first else ())
        return _joined(_slice(word, start, start + size))

    def write(self, start: int, size: int, value: Value) -> None:
        if size == 8 and not start & 7:
            self.words[start >> 3] = ((start, 8, value),)
            return
        end, value = start + size, truncate(value, size)
        for index in {start >> 3, (end - 1) >> 3}:
            old, low, high = self._word(index), 8 * index, 8 * index + 8
            new = _slice(((start, size, value),), low, high)
            self.words[index] = (*_slice(old, low, start), *new, *_slice(old, end, high))

    def read_any(self, start: int, end: int, spared: Container[int] = ()) -> Value:
        """Anything made of the bytes in the range, outside the `spared` words."""
        indexes = self._written(start, end)
        found = [
            value
            for index in indexes
            if index not in spared
            for offset, size, value in self.words[index]
            if offset < end and start < offset + size
        ]
        if len(indexes) < ((end + 7) >> 3) - (start >> 3):
            found.append(self._unwritten(start, end))
        return blend(found)

    def smear(self, start: int, end: int, value: Value, spared: Container[int] = ()) -> None:
        for index in self._written(start, end):
            if index not in spared:
                old, low, high = self.words[index], 8 * index, 8 * index + 8
                hit = [
                    (at, size, truncate(blend((was, value)), size))
                    for at, size, was in _slice(old, start, end)
                ]
                self.words[index] = (*_slice(old, low, start), *hit, *_slice(old, end, high))
        self.smears[start, end] = blend((value, self.smears.get((start, end), value)))

    def absorb(self, other: "Region", merge: Merge) -> None:
        """Becomes what holds on either of two paths."""
        for index in self.words.keys() | other.words.keys():
            if self.words.get(index) != other.words.get(index):
                self.words[index] = tuple(_merged(self._word(index), other._word(index), merge))
        for span, value in other.smears.items():
            self.smears[span] = blend((value, self.smears.get(span, value)))


def _merged(mine: Word, theirs: Word, merge: Merge) -> Iterable[Piece]:
    edges = sorted({mine[0][0] + 8, *(offset for offset, _, _ in mine + theirs)})
    for start, end in pairwise(edges):
        a, b = (_joined(_slice(word, start, end)) for word in (mine, theirs))
        yield start, end - start, truncate(merge(a, b), end - start)
