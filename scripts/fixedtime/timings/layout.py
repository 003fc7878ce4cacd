# SPDX-License-Identifier: MIT
"""Works out from the first lines of a timing file what its columns and numbers mean."""

import csv
import re
import unicodedata
from dataclasses import dataclass

from fixedtime.errors import UserError
from fixedtime.units import NS_PER_UNIT

MAX_TITLE_LINES = 100
SAMPLE_LINES = 2000
DELIMITERS = "\t;,|"
CLASS_HEADINGS = {"class", "classes", "label", "group"}
ROW_NUMBER_HEADINGS = {"#", "index", "row", "sample", "run", "iteration"}
AVERAGES = {"mean", "median", "avg", "average"}
STATISTICS = AVERAGES | {"stddev", "stdev", "std", "sd", "variance", "min", "max", "p95", "p99"}
NOT_A_TIME = {"nan", "NaN", "inf", "NA", "N/A", "n/a"}
UNITS = NS_PER_UNIT | {
    "nanoseconds": 1,
    "microseconds": 10**3,
    "milliseconds": 10**6,
    "seconds": 10**9,
}
NUMBER_LIKE = re.compile(r"[-+]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?")  # noqa: RUF001
TAKE_SAMPLES = "time each call, as fixedtime measure --classes A B -- COMMAND {} does"
GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Layout:
    header_line: int  # counted from 1
    delimiter: str
    headings: list[str]
    class_column: int | None  # None if each class has a column of its own
    time_columns: list[int]


def split(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def unit_of(heading: str) -> int | None:
    """The nanoseconds in the unit that ends a heading such as `ns`, `time_us` or `A (ms)`."""
    heading = unicodedata.normalize("NFKC", heading)
    match = re.search(r"(?:^|[_(\[/]|^time |^duration |\bin )(\w+?)[)\]]?$", heading.lower())
    return UNITS.get(match[1].rpartition("_")[2]) if match else None


def find_layout(path: str, lines: list[str]) -> Layout:
    """Finds the header, below any title."""
    if re.match(r'\s*\{\s*"results"', "".join(lines[:2])):
        raise UserError(
            f"{path}: this is hyperfine's JSON, whose commands ran one after another, so drift "
            f"cannot be told from a leak; {TAKE_SAMPLES}"
        )
    above: tuple[int, str] | None = None
    for number, line in enumerate(lines[: MAX_TITLE_LINES + 2], 1):
        for delimiter in DELIMITERS:
            cells = split(line, delimiter)
            _refuse_summary(path, number, cells)
            if layout := _with_class_column(path, number, delimiter, cells):
                return layout
            numbers = list(filter(NUMBER_LIKE.fullmatch, cells))
            if above and len(numbers) > 1:
                headings = split(above[1], delimiter)
                if sum(map(bool, headings)) > 1 and _are_names(headings, numbers):
                    rows = [split(row, delimiter) for row in lines[number - 1 :][:SAMPLE_LINES]]
                    return _with_column_each(path, above[0], delimiter, headings, rows)
        if line.strip(DELIMITERS + ' "'):
            above = number, line
    if not above:
        raise UserError(f"{path}: the file is empty; it needs a header and rows of timings")
    raise UserError(
        f"{path}: found no header above rows that time two classes; start the file with the line "
        '"class,ns", or with one name for each column of times'
    )


def _refuse_summary(path: str, line: int, cells: list[str]) -> None:
    """A benchmark's table of means and extremes would pass for a column for each class."""
    if any(cell.lower() in UNITS for cell in cells):
        return
    words = {re.sub(r"[\s_]*[(\[]?(ns|[uµm]?s)[)\]]?$", "", cell.lower()) for cell in cells}
    if words & AVERAGES and len(words & STATISTICS) > 1:
        what = "hyperfine's summary" if "command" in words else "a summary"
        raise UserError(
            f"{path}:{line}: this is {what}, with statistics "
            f"({', '.join(sorted(words & STATISTICS))}) in place of samples; {TAKE_SAMPLES}"
        )


def _are_names(headings: list[str], row: list[str]) -> bool:
    """Numbers can name classes, as key sizes do, but only above what must be seconds."""
    if not any(map(NUMBER_LIKE.fullmatch, headings)):
        return True
    seconds = all(re.match(r"0[.,]|.*[eE]-", cell) for cell in row)
    return seconds and all(h.isdigit() or not NUMBER_LIKE.fullmatch(h) for h in headings)


def _with_class_column(path: str, line: int, delimiter: str, cells: list[str]) -> Layout | None:
    labels = [i for i, cell in enumerate(cells) if cell.lower() in CLASS_HEADINGS]
    others = [i for i, cell in enumerate(cells) if cell and i not in labels]
    if not labels or not others:
        return None
    times = [i for i in others if unit_of(cells[i])] or others
    labels = [i for i in labels if cells[i].lower() == "class"] or labels
    times = [i for i in times if cells[i].lower() == "ns"] or times
    if len(labels) > 1 or len(times) > 1:
        raise UserError(
            f"{path}:{line}: cannot tell which columns to read; "
            'name exactly one "class" and one "ns"'
        )
    return Layout(line, delimiter, cells, labels[0], times)


def _with_column_each(
    path: str, line: int, delimiter: str, headings: list[str], rows: list[list[str]]
) -> Layout:
    def cells_of(column: int) -> set[str]:
        return {row[column] for row in rows if column < len(row)} - {""}

    def is_remark(column: int) -> bool:
        cells = cells_of(column)
        return bool(cells) and all(cell[0].isalpha() for cell in cells) and not cells & NOT_A_TIME

    columns = [i for i, heading in enumerate(headings) if heading and not is_remark(i)]
    if len(columns) > 2 and headings[0].lower() in ROW_NUMBER_HEADINGS:
        del columns[0]
    names = [headings[i] for i in columns]
    if len(set(names)) < len(names):
        raise UserError(f"{path}:{line}: two columns have the same name; give each class its own")
    has_labels = len(rows) >= 10 and any(cells_of(column) == {"0", "1"} for column in columns)
    if has_labels or len(names) < 2 or any(name.lower() in UNITS for name in names):
        raise UserError(f'{path}:{line}: no column is named "class"; rename the one that holds it')
    return Layout(line, delimiter, headings, None, columns)


def find_decimal_mark(path: str, delimiter: str, cells: list[tuple[int, str]]) -> str:
    """The decimal mark of these times, each given with its line number."""
    marked = [(line, cell) for line, cell in cells if "," in cell or "." in cell]
    for _, cell in marked:
        if NUMBER_LIKE.fullmatch(cell) and not GROUPED.fullmatch(cell):
            last = cell[max(cell.rfind(","), cell.rfind("."))]
            return last if cell.count(last) == 1 else ".,".replace(last, "")
    usual = "," if delimiter == ";" else "."
    doubtful = [(line, cell) for line, cell in marked if GROUPED.fullmatch(cell)]
    if not doubtful:
        return usual
    line, cell = doubtful[0]
    # 987 beside 1,002 looks like grouping, whatever the delimiter suggests.
    if usual in cell and not any(other.isdigit() for _, other in cells):
        return usual
    raise UserError(
        f'{path}:{line}: "{cell}" is ambiguous, as "{cell[-4]}" may mark decimals or thousands; '
        "name the decimal mark with --decimal point or --decimal comma"
    )
