# SPDX-License-Identifier: MIT
"""What is measured: every cell, with its sample count fixed here."""

from collections.abc import Iterator
from dataclasses import dataclass

from evidence import subjects
from evidence.subjects import Subject

US, MS = 1000, 1_000_000

# The arguments of selftests/leakage/neighbour.c, which shares the subject's CPU.
NEIGHBOURS = {"light": (300, 2000), "bursty": (2000, 6000), "greedy": (3000, 0)}
# This one is greedy on the subject's SMT sibling, or on another CPU if none is visible.
BESIDE = "beside"


@dataclass(frozen=True)
class Cell:
    work: str
    subject: Subject
    budget_ns: int | None  # None asks "fixedtime profile" for one
    samples: int  # in each process
    processes: int = 2
    neighbour: str = "none"
    wait: str = "spin"
    rise: str = "yes"

    @property
    def name(self) -> str:
        return f"{self.work} / {self.subject.way} / {self.wait} / {self.neighbour}"


def _multiplying(first_ns: int, second_ns: int) -> list[Subject]:
    native = [way("multiply", first_ns, second_ns) for way in (subjects.api, subjects.hook)]
    return [*native, subjects.python(first_ns, second_ns), subjects.java(first_ns, second_ns)]


def matrix() -> Iterator[Cell]:
    """A sleeper absorbs stalls, so its budget grows with the neighbour's longest."""
    for neighbour, sleeping_ns, sleeping_samples in (
        ("none", 4 * MS, 600),
        ("light", 5 * MS, 600),
        ("greedy", 14 * MS, 250),
    ):
        for way in subjects.api, subjects.hook:
            yield Cell("1 or 40 turns", way("count", 1, 40), 500, 300_000, neighbour=neighbour)
        for runtime in subjects.python, subjects.java:
            yield Cell("0 or 2 µs", runtime(0, 2 * US), 20 * US, 20_000, neighbour=neighbour)
        for subject in _multiplying(62 * US, 376 * US):
            # The speed of a runtime's loop varies, and its budget has to allow for that.
            budget_ns = 500 * US if subject.way in ("API", "hook") else 900 * US
            samples = 4000 if neighbour == "greedy" else 2000
            yield Cell("62 or 376 µs", subject, budget_ns, samples, neighbour=neighbour)
        for subject in _multiplying(100 * US, 1300 * US):
            work = "0.1 or 1.3 ms"
            yield Cell(work, subject, 3 * MS, 400, neighbour=neighbour)
            yield Cell(work, subject, sleeping_ns, sleeping_samples, 2, neighbour, "sleep")


def busy() -> Iterator[Cell]:
    """Longer runs beside neighbours, which bound the difference of the means."""
    works = ("multiply", 62 * US, 376 * US)
    yield Cell("62 or 376 µs", subjects.api(*works), 500 * US, 20_000, 3, "light")
    yield Cell("62 or 376 µs", subjects.hook(*works), None, 20_000, 3, "light")
    short = subjects.hook("multiply", 10 * US, 80 * US)
    yield Cell("10 or 80 µs", short, None, 60_000, 3, "light")
    yield Cell("0.1 or 2 ms", subjects.hook("multiply", 100 * US, 2 * MS), None, 3000, 3, "bursty")
    yield Cell("none, or a 2 ms sleep", subjects.hook("nap", 0, 2 * MS), None, 900, 3, "light")


def residue() -> Iterator[Cell]:
    """Long runs on an idle core, which look for nanoseconds; and real libraries."""
    works = subjects.api("multiply", 62 * US, 376 * US)
    yield Cell("1 or 40 turns", subjects.api("count", 1, 40), 500, 5_000_000, 6)
    yield Cell("62 or 376 µs", works, 500 * US, 20_000, 3)
    yield Cell("62 or 376 µs", works, 500 * US, 7000, 3, wait="sleep")
    yield Cell("1 line or 64 MiB", subjects.api("pages", 0, 1), 600 * US, 9000, 3)
    yield Cell("0 or 2 µs", subjects.hook("multiply", 0, 2 * US), 4 * US, 400_000, 3, BESIDE)
    yield Cell("0 or 2 µs", subjects.python(0, 2 * US, "with"), 20 * US, 70_000, 3)
    yield Cell("GMP `mpz_powm`", subjects.gmp(), None, 3400, 3)
    yield Cell("python-ecdsa", subjects.ecdsa(), 3 * MS, 1200)
    yield Cell("Bouncy Castle RSA", subjects.bouncy_castle(), 300 * US, 25_000)
    for place in (subjects.PAM_MODULE, "pam_sm_authenticate"), ("libpam.so.0", "pam_authenticate"):
        yield Cell("pam_userdb", subjects.pam(*place), 8 * MS, 1200)


GROUPS = {"matrix": matrix, "busy": busy, "residue": residue}
