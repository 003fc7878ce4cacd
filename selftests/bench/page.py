# SPDX-License-Identifier: MIT
"""Turns a record of the benchmarks into the tables of docs/results.md."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from bench import release
from bench.results import Figure, Line, table

Row = Mapping[str, Any]

WORK = ("Work", "Unprotected", "Protected", "Beside the neighbour", "Floor", "Paper")
LEAKS = ("Work", "Classes", "Budget", "Late", "Control", "Verdict", "Verdict beside the neighbour")
WARM = ("bytes", "unprotected", "timed", "warm", "padded", "aes-ni", "bearssl-ct64")
TRACE = ("workload", "target", "plain", "converted", "converted over that")


def _line(recorded: Row, columns: Iterable[str]) -> Line:
    cells = {column[0].upper() + column[1:]: recorded.get(column, "") for column in columns}
    return {name: Figure(**x) if isinstance(x, dict) else x for name, x in cells.items()}


def _lines(name: str, row: Row) -> Iterator[tuple[str, Line]]:
    """Each with the part of the page that it belongs in."""
    tables = row["tables"]
    if summary := row["summary"]:
        yield "work", _line(summary, WORK)
        if summary.get("Classes"):
            yield "work leaks", _line(summary, LEAKS)
    elif name == "warm":
        idle = [line for line in tables["means"] if line["neighbour"] == "none"]
        yield from (("warm", _line(x, WARM)) for x in idle if x["rate"] == idle[-1]["rate"])
    elif name == "trace":
        for cost, leaks in zip(tables["costs"], tables["leaks"], strict=True):
            if cost["neighbour"] == "none":
                verdicts: Line = {"Control": leaks["plain"], "Once padded": leaks["padded"]}
                yield "trace", _line(cost, TRACE) | verdicts
    else:
        yield from (("pad", _line(target, ("measure", "figure"))) for target in row["targets"])
    if name == "empty":
        ours = (line for line in tables["methods"] if line["method"] != release.NAME)
        yield from (("empty", _line(x, ("method", "mean", "overtimes", "verdict"))) for x in ours)


def parts(rows: Mapping[str, Row]) -> dict[str, str]:
    lines: dict[str, list[Line]] = {}
    for name, row in rows.items():
        for part, line in _lines(name, row):
            lines.setdefault(part, []).append(line)
    return {part: table(each) for part, each in lines.items()}
