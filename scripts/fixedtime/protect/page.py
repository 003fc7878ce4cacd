# SPDX-License-Identifier: MIT
"""The report: one HTML page that loads nothing. It is built as a tree, so all text is escaped."""

import argparse
import base64
import io
import json
import shlex
from collections.abc import Iterable, Mapping
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from fixedtime import plot
from fixedtime.measure import record
from fixedtime.protect import summary, throughput
from fixedtime.protect.outcome import Outcome
from fixedtime.report import printable
from fixedtime.units import format_time

SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem; margin-bottom: .6rem }
h2 { font-size: 1.1rem; margin: 1.6rem 0 .4rem; break-after: avoid }
.verdict { font-size: 1.1rem; padding: .7rem 1rem; border-left: .4rem solid; background: #f4f5f6 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .25rem 1.6rem .25rem 0;
         border-bottom: 1px solid #ddd }
td:first-child { min-width: 6rem }
th::first-letter { text-transform: uppercase }
pre { background: #f4f5f6; padding: .7rem 1rem; white-space: pre-wrap }
ul { margin: .4rem 0; padding-left: 1.2rem }
figure { margin: .8rem 0; break-inside: avoid }
img { width: 100% }
.aside, figcaption { color: #555; font-size: .9rem }
"""


def render(
    outcome: Outcome,
    args: argparse.Namespace,
    setting: Mapping[str, Any],
    files: Mapping[str, str | None],
) -> str:
    """`setting` is that of `measure`'s record, with no secrets. `files` are texts by heading."""
    page = Element("html", lang="en")
    head, body = SubElement(page, "head"), SubElement(page, "body")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", name="viewport", content="width=device-width")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy"}, content=SECURITY_POLICY)
    SubElement(head, "style").text = STYLE
    target = setting["target"]
    title = f"Timing report: {target.get('url') or target['command'][0]}"
    _add(head, "title", title)
    _add(body, "h1", title)
    verdict = _add(body, "p", summary.headline(outcome), "verdict")
    verdict.set("style", f"border-color: {plot.VERDICT_COLOURS[outcome.last.verdict]}")
    _list(
        body, "Warnings", (text[0].upper() + text[1:] + "." for text in summary.warnings(outcome))
    )
    _list(body, "What to do", summary.advice(outcome, args))

    _table(body, "Before and after" if outcome.after else "Result", summary.observers(outcome))
    _add(body, "p", _method(outcome), "aside")
    if outcome.after:
        _table(body, "Cost", summary.cost(outcome, bool(args.url)))
        if not outcome.is_check:
            _add(body, "p", _cost_method(args), "aside")
    if rows := summary.long_inputs(outcome):
        _table(body, "Long inputs", rows)
    for heading, text in files.items():
        if text:
            _add(body, "h2", heading)
            SubElement(body, "pre").text = "\n".join(map(printable, text.splitlines()))
    if len(outcome.attempts) > bool(outcome.chosen):
        rows = [[each.candidate.label, summary.attempt_result(each)] for each in outcome.attempts]
        _table(body, "Policies tried", [["protects", "result"], *rows])
    _list(body, "Not covered", summary.not_covered(outcome, args))
    _plots(body, outcome)
    _table(body, "What was measured", [[], *_facts(outcome, setting)])
    _add(body, "p", "*** stands for a masked value, and {} for the class.", "aside")
    return f"<!DOCTYPE html>\n{tostring(page, 'unicode', method='html')}\n"


def _add(parent: Element, tag: str, text: str, kind: str | None = None) -> Element:
    element = SubElement(parent, tag, {"class": kind} if kind else {})
    element.text, element.tail = printable(text), "\n"
    return element


def _list(body: Element, heading: str, texts: Iterable[str]) -> None:
    if items := list(texts):
        _add(body, "h2", heading)
        listing = SubElement(body, "ul")
        for text in items:
            _add(listing, "li", text)


def _table(body: Element, heading: str, rows: summary.Table) -> None:
    _add(body, "h2", heading)
    table = SubElement(body, "table")
    for place, cells in enumerate(rows):
        row = SubElement(table, "tr")
        for cell in cells:
            _add(row, "td" if place else "th", cell)


def _method(outcome: Outcome) -> str:
    alpha = outcome.last.run.worst.judgement.alpha
    asked = f" It had to be under {format_time(outcome.bound_ns)}." if outcome.bound_ns else ""
    return (
        "The classes were sampled in random order, for a count fixed beforehand. "
        f'"Under" is the bound: the largest shift that the samples allow, at α = {alpha:g}.{asked}'
    )


def _cost_method(args: argparse.Namespace) -> str:
    where = "" if args.no_pin else " on one CPU"
    how = f"Runs follow one another{where}, and include the start of the process and its hooks."
    if args.client:
        how = "Runs of the client follow one another, and include its start."
    if args.url:
        how = (
            f"The clients send both classes in turn for {throughput.SECONDS:g} s, from the "
            "same machine, on a new connection each time. They may be the limit for a fast server."
        )
    return f"{how} Any other caller of a protected function pays its whole budget too."


def _plots(body: Element, outcome: Outcome) -> None:
    _add(body, "h2", "Timings")
    for place, old in enumerate(outcome.before.run.views):
        picture = io.BytesIO()
        if outcome.after:
            new = outcome.after.run.views[place]
            rows = (old.timings, old.judgement), (new.timings, new.judgement)
            plot.plot_before_after(picture, *rows)
        else:
            plot.plot(picture, old.timings, old.judgement)
        figure, caption = (
            SubElement(body, "figure"),
            f"The {old.observer.name}: {old.observer.sees}.",
        )
        _add(figure, "figcaption", caption)
        source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
        SubElement(figure, "img", src=source, alt=f"Plots of the {old.observer.name}'s timings")


def _facts(outcome: Outcome, setting: Mapping[str, Any]) -> summary.Table:
    rows = []
    for key, value in setting["target"].items():
        if key in ("command", "server"):
            value = shlex.join(value)
        rows.append(
            [key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)]
        )
    run = outcome.last.run
    rows += [["answers", line] for line in run.views[-1].observer.lines()]
    rows += [["moments", line] for line in record.moment_lines(run.views[0])]
    if run.protection.level:
        rows.append(["level", run.protection.level])
    rows += [["counters", line] for line in run.protection.counter_lines()]
    machine = setting["machine"]
    rows.append(["machine", f"{machine['cpu']}, {machine['cpus']} CPUs, Linux {machine['kernel']}"])
    return [*rows, ["run", f"{setting['started']}, by fixedtime {setting['version']}"]]
