# SPDX-License-Identifier: MIT
"""Finds the table in the first lines of a timing file, and what its columns mean."""

import csv
import itertools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from fixedtime.errors import UserError
from fixedtime.units import NS_PER_UNIT

MAX_TITLE_LINES = 100
SAMPLE_LINES = 2000
MAX_CLASSES = 64
MAX_COLUMNS = 256
DELIMITERS = "\t;,|"
CLASS_HEADINGS = ("class", "classes", "label", "group")
COUNTER_HEADINGS = {"#", "id", "index", "row", "sample", "run", "trial", "iteration"}
SUMMARY = re.compile(r"total|sum|mean|median|avg|average|std(d?ev)?|sd|variance|min|max|p9[59]")
PREFIXES = {"nano": 1, "micro": 10**3, "milli": 10**6, "": 10**9}
UNITS = NS_PER_UNIT | {f"{prefix}seconds": ns for prefix, ns in PREFIXES.items()}
UNIT = re.compile(rf"(?:^|[_(\[/]|^time |^duration |\bin )({'|'.join(UNITS)})[)\]]?$")
NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,'’\s]*+([eE][-+]?\d+)?")  # noqa: RUF001
TAKE_SAMPLES = "time each call, as fixedtime measure --classes A B -- COMMAND {} does"
NAME_THEM = "name the columns with --class-column and --time-column"

Row = list[str]


@dataclass(frozen=True)
class Layout:
    start: int  # the lines before the first row
    delimiter: str
    headings: Row  # the columns' numbers, if the file has no header
    class_column: int | None  # None if each class has a column of its own
    time_columns: list[int]
    note: str | None = None  # if the columns were told by what they hold


def split(line: str, delimiter: str) -> Row:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def unit_of(heading: str) -> int | None:
    """The nanoseconds in the unit that ends a heading such as `ns`, `time_us` or `A (ms)`."""
    match = UNIT.search(unicodedata.normalize("NFKC", heading).lower())
    return UNITS[match[1]] if match else None


def find_layout(path: str, lines: list[str], label: str | None, times: Sequence[str]) -> Layout:
    """`label` and `times` are the columns that the user has named."""
    if re.match(r'\s*\{\s*"results"', "".join(lines[:2])):
        raise UserError(f"{path}: hyperfine's JSON cannot tell drift from a leak; {TAKE_SAMPLES}")
    start, delimiter, header = _find_table(path, lines)
    rows = [split(line, delimiter) for line in lines[start:][:SAMPLE_LINES] if line[:1] != "#"]
    rows = [row for row in rows if any(row) and row != header]
    filled = [place for row in [header, *rows[:1]] for place, cell in enumerate(row, 1) if cell]
    width = len(header) or max(filled, default=0)
    names = header or [str(place + 1) for place in range(width)]
    if width > MAX_COLUMNS:
        raise UserError(f"{path}: over {MAX_COLUMNS} columns; write one sample on each line")
    columns = [[row[i] for row in rows if row[i : i + 1] > [""]] for i in range(width)]
    folded, where = [name.lower() for name in names], f"{path}:{max(start, 1)}"

    def place(name: str) -> int:
        if name.isdecimal() and name not in names and 0 < int(name) <= width:
            return int(name) - 1
        if folded.count(name.lower()) != 1:
            raise UserError(f"{where}: no one column is {name!r}; they are {names!s:.300}")
        return folded.index(name.lower())

    label = label or (None if times else next((h for h in CLASS_HEADINGS if h in folded), None))
    chosen, note = place(label) if label else None, None
    timed = list(dict.fromkeys(map(place, times))) or [
        i for i, cells in enumerate(columns) if i != chosen and names[i] and not _is_text(cells)
    ]
    if not times:
        timed = _without_counters(timed, folded, columns, least=1 if label else 2)
    if chosen is None and (not times or len(timed) == 1):
        chosen = _find_labels(timed, columns, folded)
        note = None if chosen is None else f'column "{names[chosen]}" is read as the class'
    if chosen is None:
        if len(timed) > MAX_CLASSES:
            raise UserError(f"{where}: over {MAX_CLASSES} columns of times; {NAME_THEM}")
        variety = sorted(len(set(columns[i])) for i in timed)
        is_labelled = not times and (variety and variety[0] <= min(8, variety[-1] / 20))
        is_labelled = is_labelled or any(folded[i] in UNITS for i in timed)
        if len(timed) < 2 or not (header or times) or is_labelled:
            what = 'no column is named "class"' if header else "it has no header"
            raise UserError(f"{where}: {what}; {NAME_THEM}")
        if len({names[i] for i in timed}) < len(timed):
            raise UserError(f"{where}: two columns have the same name; give each class its own")
        if left := [n for i, n in enumerate(names) if n and i not in timed and not times]:
            note = f"columns that hold no times are left out: {', '.join(left):.200}"
        return Layout(start, delimiter, names, None, timed, note)
    timed = [i for i in timed if i != chosen]
    timed = [i for i in timed if unit_of(names[i])] or timed
    timed = [i for i in timed if folded[i] == "ns"] or timed
    if len(timed) != 1:
        raise UserError(f"{where}: cannot tell which column holds the times; {NAME_THEM}")
    return Layout(start, delimiter, names, chosen, timed, note)


def _find_table(path: str, lines: list[str]) -> tuple[int, str, Row]:
    """The lines before the first row, the delimiter, and the header if there is one."""
    tables = {d: [split(line, d) for line in lines[: MAX_TITLE_LINES + 20]] for d in DELIMITERS}
    for number in range(min(len(lines), MAX_TITLE_LINES + 1)):
        for delimiter, rows in tables.items():
            words = {cell.lower() for cell in rows[number]} - {""}
            _refuse_summary(f"{path}:{number + 1}", words)
            if len(words) > 1 and not words.isdisjoint(CLASS_HEADINGS):
                return number + 1, delimiter, rows[number]

    # A title can look like a row, so the table starts at the first row that looks like most.
    shapes = {d: list(map(_shape, rows)) for d, rows in tables.items()}
    counts = {d: sum(map(any, found)) for d, found in shapes.items()}
    if not any(counts.values()):
        what = "has no rows of timings" if any(map(str.strip, lines)) else "is empty"
        raise UserError(f'{path}: it {what}; write the line "class,ns", then a sample a line')
    delimiter = next(d for d in DELIMITERS if 2 * counts[d] > max(counts.values()))
    rows, found = tables[delimiter], shapes[delimiter]
    usual = max(filter(any, reversed(found)), key=found.count)
    start = found.index(usual)
    # Numbers can name classes, as key sizes do, but only above what must be seconds.
    first, *below = (list(filter(None, row)) for row in rows[start:] if any(row))
    is_seconds = below and all(re.match(r"0[.,]|.*[eE]-", cell) for cell in below[0])
    if is_seconds and all(map(str.isdecimal, first)):
        return start + 1, delimiter, rows[start]
    # The header is the nearest line above that shares nothing with the rows, as a spoilt row does.
    known = {(i, cell) for row in rows[start:] for i, cell in enumerate(row) if cell}
    for number in reversed(range(start)):
        row = rows[number]
        is_alike = any(map(all, zip(found[number], usual, strict=False))) or known & {
            *enumerate(row)
        }
        if is_alike and len(row) == len(usual):
            start = number
        elif found[number] and len(row) >= len(usual) - 1:
            return number + 1, delimiter, row
    return start, delimiter, []


def _shape(row: Row) -> tuple[bool, ...]:
    """Which cells are numbers. A line with a single cell is no row."""
    return tuple(bool(NUMBER.fullmatch(c)) for c in row) if sum(map(bool, row)) > 1 else ()


def _refuse_summary(where: str, cells: set[str]) -> None:
    """A benchmark's table of means and extremes would pass for a column for each class."""
    words = {re.sub(r"[\s_(\[]+(ns|[uµm]?s)[)\]]?$", "", cell[:40]) for cell in cells}
    found = set(filter(SUMMARY.fullmatch, words))
    if len(found) > 1 and found & {"mean", "median", "avg", "average"} and cells.isdisjoint(UNITS):
        what = "hyperfine's summary" if "command" in words else "a summary"
        raise UserError(f"{where}: this is {what}, with no samples in it; {TAKE_SAMPLES}")


def _is_text(cells: Row) -> bool:
    return 2 * sum(not NUMBER.fullmatch(cell) for cell in cells) > len(cells)


def _without_counters(timed: list[int], headings: Row, columns: list[Row], least: int) -> list[int]:
    """A trial's number, or its time of day, hardly ever falls, as times do unless sorted."""

    def counts(place: int) -> bool:
        keys = [(len(re.split("[.,]", cell)[0]), cell) for cell in columns[place]]
        falls = [b < a for a, b in itertools.pairwise(keys) if a != b]
        return len(falls) >= 20 and sum(falls) <= len(falls) / 5

    kept = [i for i in timed if not counts(i)] or timed
    named = kept[:1] if len(kept) > least and headings[kept[0]] in COUNTER_HEADINGS else []
    return kept[len(named) :]


def _find_labels(timed: list[int], columns: list[Row], headings: Row) -> int | None:
    """The column of a few words, or else of a few numbers from 0 or 1 on, beside larger ones."""
    few = [i for i, cells in enumerate(columns) if 0 < len(set(cells)) <= MAX_CLASSES]
    words = [i for i in few if _is_text(columns[i])]
    if len(timed) == 1:
        few = [i for i in words if len(set(columns[i])) > 1] or words
        few = few or [i for i in few if i not in timed and headings[i] not in COUNTER_HEADINGS]
        return few[0] if len(few) == 1 else None
    for i in few:
        labels = set(columns[i])
        if i in words and i < min(timed, default=0) and 1 < len(labels) <= len(columns[i]) / 5:
            return i
        if i in timed and labels & {"0", "1"} and all(map(str.isdecimal, labels)):
            shortest = min((len(c) for j in timed if j != i for c in columns[j]), default=0)
            if len(columns[i]) >= 10 and shortest > max(map(len, labels)):
                return i
    return None
