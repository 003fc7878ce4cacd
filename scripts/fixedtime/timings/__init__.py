# SPDX-License-Identifier: MIT
"""Timed samples in the order in which they were taken, and the files that hold them."""

import csv
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fixedtime.timings import reader
from fixedtime.timings.layout import MAX_CLASSES
from fixedtime.timings.pairs import pair_up

WRITE_ROWS = 1 << 16


@dataclass(frozen=True, eq=False)
class Timings:
    names: tuple[str, ...]
    classes: NDArray[np.uint8]  # an index into names for each sample
    ns: NDArray[np.float64]
    notes: tuple[str, ...] = ()  # what the reader had to assume

    @staticmethod
    def of(classes: ArrayLike, ns: ArrayLike, names: Sequence[str] | None = None) -> "Timings":
        """From a label for each sample, or an index into `names` if that is given."""
        labels, times = np.asarray(classes), np.asarray(ns, dtype=np.float64)
        if labels.ndim != 1 or labels.shape != times.shape:
            raise ValueError(f"{labels.shape} classes do not match {times.shape} times")
        if not np.isfinite(times).all():
            raise ValueError("a time is not finite")
        found = np.unique(labels)
        if not 2 <= len(found) <= MAX_CLASSES:
            raise ValueError(f"{len(found)} classes; give 2 to {MAX_CLASSES}")
        text = tuple(str(label) if names is None else names[int(label)] for label in found)
        return Timings(text, np.searchsorted(found, labels).astype(np.uint8), times)

    def of_class(self, index: int) -> NDArray[np.float64]:
        times: NDArray[np.float64] = self.ns[self.classes == index]
        return times

    def interleaved(self) -> "Timings":
        """Undoes a stable sort by class, by spreading each class evenly over the run."""
        position = np.empty(len(self.ns))
        for index, count in enumerate(np.bincount(self.classes)):
            position[self.classes == index] = (np.arange(count) + 0.5) / count
        order = np.argsort(position, kind="stable")
        return replace(self, classes=self.classes[order], ns=self.ns[order])


def read(
    path: str | os.PathLike[str],
    unit: str | None = None,
    decimal: str | None = None,
    class_column: str | None = None,
    time_columns: Sequence[str] = (),
) -> Timings:
    """Reads either layout. The other arguments settle what the file leaves open."""
    return Timings(*reader.read(os.fspath(path), unit, decimal, class_column, time_columns))


def write(path: str | os.PathLike[str], timings: Timings) -> None:
    """Writes the columns `class,ns`, which keep the order of sampling."""
    names = [_csv_row([name]) for name in timings.names]
    with open(path, "w", encoding="utf-8") as file:
        file.write("class,ns\n")
        for start in range(0, len(timings.ns), WRITE_ROWS):
            part = slice(start, start + WRITE_ROWS)
            rows = zip(timings.classes[part].tolist(), timings.ns[part].tolist(), strict=True)
            file.write("".join(f"{names[index]},{ns:.15g}\n" for index, ns in rows))


def write_tlsfuzzer(path: str | os.PathLike[str], timings: Timings) -> None:
    """Writes tlsfuzzer's timing.csv: a column of seconds for each class.

    Its tests take a row to be samples made together, so two classes are written
    as the judge pairs them. Samples that have no partner are left out.
    """
    if len(timings.names) == 2:
        columns = list(pair_up(timings.classes == 1, timings.ns))
    else:
        columns = [timings.of_class(index) for index in range(len(timings.names))]
    rows = min(map(len, columns))
    table = np.column_stack([column[:rows] for column in columns]) / 1e9
    line = ",".join(["%.12e"] * len(columns)) + "\n"
    with open(path, "w", encoding="utf-8") as file:
        file.write(_csv_row(timings.names) + "\n")
        for start in range(0, rows, WRITE_ROWS):
            part = table[start : start + WRITE_ROWS]
            file.write(line * len(part) % tuple(part.ravel().tolist()))


def _csv_row(cells: Sequence[str]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow("'" * bool(reader.FORMULA.match(cell)) + cell for cell in cells)
    return text.getvalue().removesuffix("\r\n")
