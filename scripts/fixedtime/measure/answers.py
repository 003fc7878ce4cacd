# SPDX-License-Identifier: MIT
"""Counts what each class was answered, and tells whether its input reached the code."""

import argparse
import collections
import os
import re
from collections.abc import Iterator, Sequence

from fixedtime.errors import UserError
from fixedtime.measure.course import Course
from fixedtime.measure.loop import Sample
from fixedtime.report import printable
from fixedtime.units import format_time

# What a server or a shell answers in place of running the code. A login may well answer
# 302, 303, 401, 403 or 422 itself.
TURNED_AWAY = re.compile(
    r"HTTP (30[178]|40[04-8]|41\d|42[1689]|431|5\d\d)|reply (421|50[0-4]|530)|closed"
    r"|exit status (2|64|126|127)"
)
CSRF_FAILURE = re.compile(
    rb"[cx]srf[\w ]{0,30} (missing|failed|invalid|expired|incorrect|mismatch|not set|not match)"
    rb"|(missing|invalid|bad|expired) [cx]srf",
    re.IGNORECASE,
)
LOCKED_OUT = re.compile(
    rb"too many (\w+ ){0,3}(attempts|failures|tries)|account (\w+ ){0,3}(locked|blocked)",
    re.IGNORECASE,
)
FRESH_NAMES = "lift its limit on tries, or give each sample a fresh name with --class-lists"
# Fewer refusals than this leave samples enough that did reach the code.
TOLERATED_SHARE = 0.1


class Answers:
    def __init__(
        self, names: Sequence[str], expected: Sequence[str] = (), courses: Sequence[Course] = ()
    ) -> None:
        """`courses` may go on from an earlier measurement of the same server."""
        self.names, self.expected = names, expected
        self.courses = courses or [Course() for _ in names]
        self.outcomes = [collections.Counter[str]() for _ in names]
        self.sizes = [collections.Counter[int]() for _ in names]
        self.latest: list[bytes] = [b""] * len(names)

    def check(self, index: int, sample: Sample) -> None:
        """For every reply, also one that is not counted."""
        self.courses[index].add(sample)
        if self.expected and not any(_is(sample, status) for status in self.expected):
            said = f" ({sample.head[:80]!r})" if sample.head else ""
            raise UserError(
                f'class "{printable(self.names[index])}" got {sample.outcome}{said}, and --expect '
                f"allows {' or '.join(self.expected)}; correct the input, or expect that too"
            )

    def add(self, index: int, sample: Sample) -> None:
        self.check(index, sample)
        self.outcomes[index][sample.outcome] += 1
        self.latest[index] = sample.head
        if sample.size is not None:
            self.sizes[index][sample.size] += 1

    def doubt(self) -> str | None:
        """Why finding no difference would say nothing about the code."""
        for name, seen, body in zip(self.names, self.outcomes, self.latest, strict=True):
            who = f'class "{printable(name)}"'
            if failure := CSRF_FAILURE.search(body):
                return (
                    f'{who} was told "{failure[0].decode()}", so it never reached the code; '
                    "fetch the token with --csrf NAME"
                )
            refused = {key: count for key, count in seen.items() if TURNED_AWAY.fullmatch(key)}
            if not self.expected and sum(refused.values()) > TOLERATED_SHARE * seen.total():
                outcome = max(refused, key=refused.__getitem__)
                return (
                    f"{who} got {outcome} in {refused[outcome]:,} of {seen.total():,} samples, so "
                    "it seems never to have reached the code; correct the input, or pass "
                    f"--expect {outcome.split()[-1]} if that is the code's own answer"
                )
            if not self.expected and (words := LOCKED_OUT.search(body)):
                return (
                    f'{who} was told "{words[0].decode()}", so the login seems to have locked it '
                    f"out; {FRESH_NAMES}, or name the code's own status with --expect"
                )
        return self.change()

    def change(self, of_time: bool = False) -> str | None:
        for name, course in zip(self.names, self.courses, strict=True):
            if change := course.change_of_time() if of_time else course.change_of_reply():
                return (
                    f'class "{printable(name)}": {change}, so the later samples say nothing of the '
                    f"first; if the login locks accounts out, {FRESH_NAMES}"
                    + "; otherwise measure a warm server on an idle machine"
                    * of_time
                )
        return None

    def slow_start(self) -> tuple[int, float, str] | None:
        """The class whose first try alone was slow, that time, and what it may mean."""
        for index, name in enumerate(self.names):
            if ns := self.courses[index].slow_start_ns(self.courses[1 - index]):
                doubt = (
                    f'class "{printable(name)}": its first try took {format_time(ns)}, far longer '
                    "than its later ones and the other's first; if the login locks accounts out, "
                    f"{FRESH_NAMES}; otherwise measure a warm server"
                )
                return index, ns, doubt
        return None

    def notes(self) -> Iterator[str]:
        if len({frozenset(seen) for seen in self.outcomes}) > 1:
            yield "the classes get different answers, which no padding hides"
        elif all(self.sizes) and not set.intersection(*map(set, self.sizes)):
            yield "the classes get replies of different sizes, which no padding hides"

    def as_record(self) -> dict[str, object]:
        sizes = [{"min": min(seen), "max": max(seen)} if seen else None for seen in self.sizes]
        return {
            "outcomes": dict(zip(self.names, self.outcomes, strict=True)),
            "sizes": dict(zip(self.names, sizes, strict=True)),
        }

    def lines(self) -> Iterator[str]:
        for name, seen, sizes in zip(self.names, self.outcomes, self.sizes, strict=True):
            text = ", ".join(f"{outcome} ({count:,} times)" for outcome, count in seen.items())
            if sizes:
                ends = sorted({min(sizes), max(sizes)})
                text += f"; {' to '.join(f'{size:,}' for size in ends)} bytes"
            yield f"{printable(name)}: {text}"


def check_expectations(args: argparse.Namespace) -> None:
    is_http = (args.url or "").startswith("http")
    for status in args.expect:
        if is_http and not re.fullmatch(r"[1-5]\d\d", status):
            raise UserError(f"--expect {status}: write one HTTP status, and repeat it for more")
        if not args.url and not (re.fullmatch(r"\d{1,3}", status) and int(status) < 256):
            raise UserError(f"--expect {status}: write one exit status, and repeat it for more")


def _is(sample: Sample, status: str) -> bool:
    if sample.outcome.startswith("reply") and sample.head.startswith(os.fsencode(status)):
        return True
    return sample.outcome.split()[-1] == status
