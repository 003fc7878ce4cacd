# SPDX-License-Identifier: MIT
"""Reads the rows of a timing file, a block at a time, and names the line at fault."""

import itertools
import re
import unicodedata
from array import array
from collections.abc import Iterator, Sequence
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from fixedtime.errors import UserError
from fixedtime.timings import layout
from fixedtime.timings.layout import MAX_CLASSES, Layout, split, unit_of
from fixedtime.units import NS_PER_UNIT

MAX_CHARACTERS = 2 << 30
MAX_SAMPLES = 50_000_000
MAX_LINE = 16_384
MAX_VALUE = 1e18
BLOCK = 1 << 20
GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
# A spreadsheet runs a cell that starts so, unless an apostrophe comes first.
FORMULA = re.compile(r"'*[-=+@\t\r]")

Table = NDArray[np.float64]


def read(
    path: str, unit: str | None, decimal: str | None, label: str | None, times: Sequence[str]
) -> tuple[tuple[str, ...], NDArray[np.uint8], Table, tuple[str, ...]]:
    """The names, each sample's class and time in nanoseconds, and what had to be assumed."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            blocks = _blocks(path, file)
            _, head = next(blocks, (1, []))
            found = layout.find_layout(path, head, label, times)
            body = found.start + 1, head[found.start :]
            rows = _Rows(path, found, decimal or _decimal_mark(path, found, *body))
            for number, lines in itertools.chain([body], blocks):
                rows.add(number, lines)
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text; save it as CSV in UTF-8") from None

    names, classes, values = rows.finish()
    scales, note = _scales(path, found, values, unit)
    values *= scales[0] if len(set(scales)) == 1 else np.array(scales)[classes]
    # Scaling leaves errors in the last bit, which would split the ties of a coarse clock.
    return names, classes, np.round(values, 6, out=values), tuple(filter(None, [found.note, note]))


def _blocks(path: str, file: TextIO) -> Iterator[tuple[int, list[str]]]:
    """Runs of whole lines, each with the number of its first."""
    number, size = 1, 0
    while text := file.read(BLOCK if size else 2 * BLOCK):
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


def _decimal_mark(path: str, found: Layout, first: int, lines: list[str]) -> str:
    cells = {
        cell: number
        for number, line in enumerate(lines[: layout.SAMPLE_LINES], first)
        for column, cell in enumerate(split(line, found.delimiter))
        if column in found.time_columns and layout.NUMBER.fullmatch(cell)
    }
    for cell in itertools.filterfalse(GROUPED.fullmatch, cells):
        if marks := re.findall("[.,]", cell):
            return marks[-1] if marks.count(marks[-1]) == 1 else ".,".replace(marks[-1], "")
    usual = "," if found.delimiter == ";" else "."
    doubtful = next(filter(GROUPED.fullmatch, cells), None)
    # 987 beside 1,002 looks like grouping, whatever the delimiter suggests.
    if doubtful and (usual not in doubtful or any(map(str.isdigit, cells))):
        raise UserError(
            f'{path}:{cells[doubtful]}: "{doubtful}" is ambiguous, as "{doubtful[-4]}" may mark '
            "decimals or thousands; name the decimal mark with --decimal point or --decimal comma"
        )
    return usual


class _Rows:
    """Gathers samples. NumPy parses tidy blocks, and the csv module any other, line by line."""

    def __init__(self, path: str, found: Layout, decimal: str) -> None:
        self.path, self.layout, self.decimal = path, found, decimal
        self.indices: dict[str, int] = {}
        self.classes, self.values = array("B"), array("d")
        group = re.escape(".,".replace(decimal, "")) + r"'’\s"  # noqa: RUF001
        whole = rf"(?:[0-9]*+|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+)"
        self.number = re.compile(
            rf"\+?(?=.?[0-9])({whole})(?:{re.escape(decimal)}([0-9]*+))?([eE][-+]?[0-9]+)?"
        )
        for column in found.time_columns if found.class_column is None else ():
            self._index(found.headings[column])

    def add(self, first: int, lines: list[str]) -> None:
        # The first lines name the classes, which NumPy then only looks up.
        for start, end in (0, layout.SAMPLE_LINES), (layout.SAMPLE_LINES, None):
            if not any(lines[start:end]) or self._add_tidy(lines[start:end]):
                continue
            for number, line in enumerate(lines[start:end], first + start):
                try:
                    self._add_line(line)
                except ValueError as error:
                    raise UserError(f"{self.path}:{number}: {error}") from None
        if len(self.values) > MAX_SAMPLES:
            raise UserError(f"{self.path}: over {MAX_SAMPLES:,} samples; judge a part of it")

    def finish(self) -> tuple[tuple[str, ...], NDArray[np.uint8], Table]:
        classes, names = np.frombuffer(self.classes, np.uint8), list(self.indices)
        if not self.values:
            raise UserError(f"{self.path}: no timings below the header")
        if len(names) < 2:
            raise UserError(f'{self.path}: every sample is of class "{names[0]}"; time two classes')
        for name, count in zip(names, np.bincount(classes, minlength=len(names)), strict=True):
            if count == 1 and len(names) > 2 and layout.SUMMARY.match(name.lower()):
                raise UserError(f"{self.path}: class {name!r} looks like a total; remove that row")
            if not count:
                raise UserError(f'{self.path}: column "{name}" is empty; fill or remove it')
        if self.layout.class_column is not None:
            # Or the sign of the difference would depend on which class was drawn first.
            names.sort()
            classes = np.array([names.index(name) for name in self.indices], np.uint8)[classes]
        names = [name.removeprefix("'") if FORMULA.match(name) else name for name in names]
        return tuple(names), classes, np.frombuffer(self.values)

    def _add_tidy(self, lines: list[str]) -> bool:
        label, delimiter = self.layout.class_column, self.layout.delimiter
        if self.decimal == ",":
            lines = "\n".join(lines).translate(str.maketrans(",.", ".,")).split("\n")
        try:
            table = np.loadtxt(
                lines,
                delimiter=delimiter,
                quotechar='"',
                comments=None,
                converters={} if label is None else {label: self.indices.__getitem__},
                encoding=None,
                ndmin=2,
            )
        except ValueError:
            return False
        # A stray quote makes NumPy join lines.
        shape = len(lines) - lines.count(""), len(self.layout.headings)
        is_sound = table.shape == shape and np.all((table >= 0) & (table < MAX_VALUE))
        if not is_sound or delimiter == self.decimal:
            return False
        values = table[:, self.layout.time_columns]
        classes = np.indices(values.shape)[1] if label is None else table[:, label]
        self.classes.frombytes(classes.astype(np.uint8).tobytes())
        self.values.frombytes(values.tobytes())
        return True

    def _add_line(self, line: str) -> None:
        found, width = self.layout, len(self.layout.headings)
        cells = split(line, found.delimiter)
        is_remark = line.startswith("#") and not any(map(self.number.fullmatch, cells[1:]))
        if not any(cells) or cells == found.headings or is_remark:
            return
        if any(cells[width:]):
            raise ValueError(
                f"{len(cells)} fields in a table of {width}; "
                f"put quotes around a name or number that contains {found.delimiter!r}"
            )
        cells += [""] * (width - len(cells))
        for index, column in enumerate(found.time_columns):
            if cells[column] or found.class_column is not None:
                self.values.append(self._value(cells[column]))
                label = found.class_column
                self.classes.append(index if label is None else self._index(cells[label]))

    def _value(self, cell: str) -> float:
        if match := self.number.fullmatch(cell):
            whole = match[1] if match[1].isdigit() else re.sub(r"\D", "", match[1])
            if (value := float(f"0{whole}.{match[2] or 0}{match[3] or ''}")) < MAX_VALUE:
                return value
            problem = f'the time "{cell:.40}" is too large'
        elif re.match("[-−].|$", cell):
            problem = f'the time "{cell:.40}" is negative' if cell else "the time is missing"
        else:
            problem = f"{cell[:40]!r} is not a plain number such as 512{self.decimal}5"
        raise ValueError(f"{problem}; correct or remove the row")

    def _index(self, name: str) -> int:
        name = unicodedata.normalize("NFC", name)
        if name not in self.indices:
            if not name:
                raise ValueError("the class is missing; fill it in")
            if len(self.indices) == MAX_CLASSES:
                raise ValueError(f"over {MAX_CLASSES} classes; judge fewer at a time")
            twin = next((old for old in self.indices if old.lower() == name.lower()), None)
            if twin and self.layout.class_column is not None:
                raise ValueError(
                    f"classes {twin!r} and {name!r} differ only in letter case; "
                    "spell them alike, or rename one"
                )
            self.indices[name] = len(self.indices)
        return self.indices[name]


def _scales(
    path: str, found: Layout, values: Table, unit: str | None
) -> tuple[list[int], str | None]:
    """The nanoseconds in each time column's unit, and a note if that is a guess."""
    stated = [unit_of(found.headings[column]) for column in found.time_columns]
    known = [scale for scale in stated if scale]
    where = f"{path}:{max(found.start, 1)}"
    if len(known) == len(stated):
        if unit and set(known) != {NS_PER_UNIT[unit]}:
            raise UserError(f"{where}: the header names another unit than --unit {unit}; drop one")
        return known, None
    if unit:
        return [NS_PER_UNIT[unit]] * len(stated), None
    label, typical = found.class_column, np.median(values[:100_000])
    # Other tools write seconds or nanoseconds. A file with our own heading was typed for us.
    is_ours = label is not None and found.headings[label].lower() in layout.CLASS_HEADINGS
    if is_ours or 1 <= typical < 10:
        raise UserError(f"{where}: the unit of the times is unknown; give --unit ns, us, ms or s")
    scale, name = (10**9, "seconds") if typical < 1 else (1, "nanoseconds")
    return [scale] * len(stated), f"times read as {name}; --unit names another unit"
