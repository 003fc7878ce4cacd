# SPDX-License-Identifier: MIT
"""Reads the rows of a timing file, a block at a time, and names the line at fault."""

import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from fixedtime.errors import UserError
from fixedtime.timings.layout import (
    SAMPLE_LINES,
    Layout,
    find_decimal_mark,
    find_layout,
    split,
    unit_of,
)
from fixedtime.units import NS_PER_UNIT

MAX_CHARACTERS = 2 << 30
MAX_SAMPLES = 50_000_000
MAX_LINE = 16_384
MAX_CLASSES = 64
MAX_VALUE = 1e18
BLOCK = 1 << 20

Table = NDArray[np.float64]


def read(
    path: str, unit: str | None, decimal: str | None
) -> tuple[tuple[str, ...], NDArray[np.uint8], Table, tuple[str, ...]]:
    """The names, each sample's class and time in nanoseconds, and what had to be assumed."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            blocks = _blocks(path, file)
            _, head = next(blocks, (1, []))
            layout = find_layout(path, head)
            body = layout.header_line + 1, head[layout.header_line :]
            rows = _Rows(path, layout, decimal or _decimal_mark(path, layout, *body))
            for number, lines in itertools.chain([body], blocks):
                rows.add(number, lines)
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text; save it as CSV in UTF-8") from None

    names, classes, values = rows.finish()
    scales, notes = _scales(path, layout, values, unit)
    values *= scales[0] if len(set(scales)) == 1 else np.array(scales)[classes]
    # Scaling leaves errors in the last bit, which would split the ties of a coarse clock.
    return names, classes, np.round(values, 6, out=values), notes


def _blocks(path: str, file: TextIO) -> Iterator[tuple[int, list[str]]]:
    """Runs of whole lines, each with the number of its first."""
    number, size = 1, 0
    while text := file.read(BLOCK):
        text += file.readline(MAX_LINE + 1)
        size += len(text)
        if size > MAX_CHARACTERS:
            raise UserError(f"{path}: larger than {MAX_CHARACTERS >> 30} GiB; judge a part of it")
        if "\0" in text:
            raise UserError(f"{path}: not UTF-8 text; save it as CSV in UTF-8")
        lines = text.removesuffix("\n").split("\n")
        if max(map(len, lines)) > MAX_LINE:
            number += next(i for i, line in enumerate(lines) if len(line) > MAX_LINE)
            raise UserError(
                f"{path}:{number}: the line is longer than {MAX_LINE:,} characters; "
                "write one sample, or one of each class, on a line"
            )
        yield number, lines
        number += len(lines)


def _decimal_mark(path: str, layout: Layout, first: int, lines: list[str]) -> str:
    cells = [
        (number, cell)
        for number, line in enumerate(lines[:SAMPLE_LINES], first)
        for column, cell in enumerate(split(line, layout.delimiter))
        if column in layout.time_columns
    ]
    return find_decimal_mark(path, layout.delimiter, cells)


class _Rows:
    """Gathers samples. NumPy parses tidy blocks; any other goes through `_parse_line`."""

    def __init__(self, path: str, layout: Layout, decimal: str) -> None:
        self.path, self.layout, self.decimal = path, layout, decimal
        self.indices: dict[str, int] = {}
        self.classes: list[NDArray[np.uint8]] = [np.empty(0, np.uint8)]
        self.values: list[Table] = [np.empty(0)]
        self.samples = 0
        group = re.escape(".,".replace(decimal, "")) + r"'’\s"  # noqa: RUF001
        whole = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+)"
        self.number = re.compile(
            rf"\+?(?=.?[0-9])({whole})(?:{re.escape(decimal)}([0-9]*))?([eE][-+]?[0-9]+)?"
        )
        if layout.class_column is None:
            for column in layout.time_columns:
                self._index(layout.header_line, layout.headings[column])

    def add(self, first: int, lines: list[str]) -> None:
        table = self._parse_tidy(lines)
        if table is None:
            rows = [self._parse_line(*item) for item in enumerate(lines, first) if item[1]]
            table = np.array([row for row in rows if row]).reshape(-1, len(self.layout.headings))
        values = table[:, self.layout.time_columns]
        present = ~np.isnan(values)
        if self.layout.class_column is None:
            classes = np.nonzero(present)[1]
        else:
            classes = table[:, self.layout.class_column].astype(np.intp)
        self.classes.append(classes.astype(np.uint8))
        self.values.append(values[present])
        self.samples += len(classes)
        if self.samples > MAX_SAMPLES:
            raise UserError(f"{self.path}: over {MAX_SAMPLES:,} samples; judge a part of it")

    def finish(self) -> tuple[tuple[str, ...], NDArray[np.uint8], Table]:
        classes, values = np.concatenate(self.classes), np.concatenate(self.values)
        names = list(self.indices)
        if not len(values):
            raise UserError(f"{self.path}: no timings below the header")
        if len(names) < 2:
            raise UserError(f'{self.path}: every sample is of class "{names[0]}"; time two classes')
        counts = np.bincount(classes, minlength=len(names))
        for name, count in zip(names, counts, strict=True):
            if count == 1 and len(names) > 2 and counts.max() >= 10:
                raise UserError(
                    f"{self.path}: class {name!r} has a single sample, so it looks like a total "
                    "or a misspelling; correct or remove that row"
                )
            if not count:
                raise UserError(f'{self.path}: column "{name}" is empty; fill or remove it')
        if self.layout.class_column is not None:
            # Or the sign of the difference would depend on which class was drawn first.
            names.sort()
            classes = np.array([names.index(name) for name in self.indices], np.uint8)[classes]
        return tuple(names), classes, values

    def _parse_tidy(self, lines: list[str]) -> Table | None:
        layout = self.layout
        if not any(lines):
            return None
        if layout.class_column is not None and not self.indices:
            return None
        converters: dict[int | str, Callable[[str], int]] = {}
        if layout.class_column is not None:
            converters[layout.class_column] = self.indices.__getitem__
        if self.decimal == ",":
            if layout.delimiter == ",":
                return None
            lines = "\n".join(lines).translate(str.maketrans(",.", ".,")).split("\n")
        try:
            table = np.loadtxt(
                lines,
                delimiter=layout.delimiter,
                quotechar='"',
                comments=None,
                converters=converters,
                encoding=None,
                ndmin=2,
            )
        except ValueError:
            return None
        # A stray quote makes NumPy join lines.
        if table.shape != (len(lines) - lines.count(""), len(layout.headings)):
            return None
        return table if np.all((table >= 0) & (table < MAX_VALUE)) else None

    def _parse_line(self, number: int, line: str) -> list[float]:
        """The row's class index and times, with NaN elsewhere; nothing if it holds no sample."""
        layout, width = self.layout, len(self.layout.headings)
        cells = split(line, layout.delimiter)
        if not any(cells) or cells == layout.headings:
            return []
        if line.startswith("#") and not any(map(self.number.fullmatch, cells[1:])):
            return []
        if any(cells[width:]):
            raise UserError(
                f"{self.path}:{number}: {len(cells)} fields under a header of {width}; "
                f"put quotes around a name or number that contains {layout.delimiter!r}"
            )
        cells += [""] * (width - len(cells))
        row = [math.nan] * width
        for column in layout.time_columns:
            if cells[column] or layout.class_column is not None:
                row[column] = self._value(number, cells[column])
        if layout.class_column is not None:
            name = unicodedata.normalize("NFC", cells[layout.class_column])
            row[layout.class_column] = self._index(number, name)
        return row

    def _value(self, number: int, cell: str) -> float:
        if match := self.number.fullmatch(cell):
            whole = match[1] if match[1].isdigit() else re.sub(r"\D", "", match[1])
            value = float(f"0{whole}.{match[2] or 0}{match[3] or ''}")
            if value < MAX_VALUE:
                return value
            problem = f'the time "{cell}" is too large'
        elif not cell:
            problem = "the time is missing"
        elif re.match("[-−].", cell):
            problem = f'the time "{cell}" is negative'
        else:
            problem = f"{cell[:40]!r} is not a plain number such as 512{self.decimal}5"
        raise UserError(f"{self.path}:{number}: {problem}; correct or remove the row")

    def _index(self, number: int, name: str) -> int:
        if name not in self.indices:
            if not name:
                raise UserError(f"{self.path}:{number}: the class is missing; fill it in")
            if len(self.indices) == MAX_CLASSES:
                raise UserError(
                    f"{self.path}:{number}: over {MAX_CLASSES} classes; check the header, "
                    "or judge fewer at a time"
                )
            twin = next((old for old in self.indices if old.lower() == name.lower()), None)
            if twin and self.layout.class_column is not None:
                raise UserError(
                    f"{self.path}:{number}: classes {twin!r} and {name!r} differ only in "
                    "letter case; spell them alike, or rename one"
                )
            self.indices[name] = len(self.indices)
        return self.indices[name]


def _scales(
    path: str, layout: Layout, values: Table, unit: str | None
) -> tuple[list[int], tuple[str, ...]]:
    """The nanoseconds in each time column's unit, and a note if that is a guess."""
    stated = [unit_of(layout.headings[column]) for column in layout.time_columns]
    known = [scale for scale in stated if scale]
    where = f"{path}:{layout.header_line}"
    if len(known) == len(stated):
        if unit and set(known) != {NS_PER_UNIT[unit]}:
            raise UserError(f"{where}: the header names another unit than --unit {unit}; drop one")
        return known, ()
    if unit:
        return [NS_PER_UNIT[unit]] * len(stated), ()
    if layout.class_column is None:
        typical = np.median(values[:100_000])
        if typical < 1:
            return [10**9] * len(stated), ("times read as seconds; --unit names another unit",)
        if typical >= 10:
            return [1] * len(stated), ("times read as nanoseconds; --unit names another unit",)
    raise UserError(f"{where}: the unit of the times is unknown; give --unit ns, us, ms or s")
