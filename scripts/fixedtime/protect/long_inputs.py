# SPDX-License-Identifier: MIT
"""Sends a long password and a large body, as any client may, and notes what that costs."""

import argparse
import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from fixedtime.errors import UserError
from fixedtime.measure.client import Client
from fixedtime.measure.masking import FORM
from fixedtime.measure.protection import Protection
from fixedtime.measure.run import Measurement
from fixedtime.measure.source import Source

# libxcrypt turns away a password of over 512 bytes, and Django a form of over 1,000 fields.
PASSWORD_LENGTH, FIELDS, FIELD_SIZE = 400, 640, 100
# Of each class. A short budget pardons five overruns, so an input that overruns is sent on.
TRIES, MORE_TRIES = 3, 5
PASSWORD = re.compile(r'(?:pass|pwd)[\w.%\[\]-]{0,40}(?:=|"\s*:\s*")', re.IGNORECASE)


@dataclass(frozen=True)
class LongInput:
    label: str
    answer: str
    ns: float | None  # the slower class's median, if it was answered
    protection: Protection


def try_all(measurement: Measurement) -> list[LongInput]:
    """The server must be running. Its budgets may be higher afterwards."""
    if not measurement.requests or not measurement.requests[0].is_http:
        return []
    return [_try(measurement, *each) for each in _changes(measurement.args)]


def _changes(args: argparse.Namespace) -> Iterator[tuple[str, dict[str, str]]]:
    filler, data = "x" * PASSWORD_LENGTH, args.data or ""
    password = f"a password of {PASSWORD_LENGTH} more characters"
    if PASSWORD.search(data):
        yield password, {"data": PASSWORD.sub(lambda name: name[0] + filler, data)}
    elif args.user:
        yield password, {"user": args.user + filler}
    body = f"a body of {FIELDS * FIELD_SIZE // 1000} kB"
    if FORM.fullmatch(data):
        junk = (f"&unused{number}=".ljust(FIELD_SIZE, "x") for number in range(FIELDS))
        yield body, {"data": data + "".join(junk)}
    elif data.rstrip().endswith("}") and data.lstrip().startswith('{"'):
        junk = (f',"unused{number}":0'.ljust(FIELD_SIZE) for number in range(FIELDS))
        yield body, {"data": data.rstrip()[:-1] + "".join(junk) + "}"}


def _try(measurement: Measurement, label: str, changes: dict[str, str]) -> LongInput:
    watch = measurement.watch()
    assert watch
    try:
        source = Source(argparse.Namespace(**vars(measurement.args) | changes), None)
        with contextlib.closing(Client()) as client:
            samples = [client.sample(source.request(place % 2)) for place in range(2 * TRIES)]
            counters = watch.finish().counters or {}
            if any(each["overtimes"] and not each["raises"] for each in counters.values()):
                samples += (client.sample(source.request(n % 2)) for n in range(2 * MORE_TRIES))
    except UserError:  # a server may well hang up on it
        return LongInput(label, "no answer", None, watch.finish())
    ns = max(median(sample.ns for sample in samples[index::2]) for index in (0, 1))
    answer = " and ".join(dict.fromkeys(sample.outcome for sample in samples))
    return LongInput(label, answer, ns, watch.finish())
