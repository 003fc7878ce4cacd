# SPDX-License-Identifier: MIT
"""The values of the two classes: one for each, or a list from which each sample takes the next."""

from collections.abc import Sequence

from fixedtime.errors import UserError

MAX_CHARACTERS = 1 << 28


class Values:
    def __init__(self, lists: Sequence[Sequence[str]]) -> None:
        self.lists, self.taken = lists, [0, 0]

    @staticmethod
    def of(classes: Sequence[str]) -> "Values":
        return Values([[value] for value in classes])

    @staticmethod
    def read(paths: Sequence[str]) -> "Values":
        return Values(list(map(_lines, paths)))

    def next(self, index: int) -> str:
        """A list that has run out starts again."""
        values = self.lists[index]
        self.taken[index] += 1
        return values[(self.taken[index] - 1) % len(values)]

    @property
    def most_uses(self) -> int:
        """How often any value of a longer list has been taken."""
        uses = zip(self.taken, map(len, self.lists), strict=True)
        return max((-(-taken // length) for taken, length in uses if length > 1), default=0)


def _lines(path: str) -> list[str]:
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"{path}: larger than {MAX_CHARACTERS >> 20} MiB; give a part of it")
    if "\0" in text:
        raise UserError(f"{path}: not UTF-8 text; save it so, with one value on each line")
    if values := [line.strip() for line in text.split("\n") if line.strip()]:
        return values
    raise UserError(f"{path}: it is empty; write one value on each line")
