# SPDX-License-Identifier: MIT
"""Reads one reply from a connection, and notes when each of its parts arrived."""

import itertools
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import h11

from fixedtime.measure.connection import Connection
from fixedtime.measure.loop import Sample
from fixedtime.measure.moments import BODY, CLOSE, FIRST, HEADER, INTERIM, LAST, MAX_INTERIMS
from fixedtime.measure.request import Request

KEPT_BYTES = 1 << 20
SILENCE_SECONDS = 0.5
# The kernel stamps no close, so one that follows its reply sooner than this falls with it.
CLOSE_NS, LATEST_CLOSE_NS = 1_000_000, 50_000_000
ONLY = {"first-byte": FIRST, "last-byte": LAST}


@dataclass(frozen=True)
class Reply:
    sample: Sample
    sent_ns: int
    set_cookies: list[bytes] = field(default_factory=list)
    keeps_connection: bool = False
    awaits_close: bool = False  # the server is to close the connection, maybe after more work

    @property
    def arrived_ns(self) -> int:
        return self.sent_ns + self.sample.ns

    def close_patience_s(self) -> float:
        return max(self.arrived_ns + LATEST_CLOSE_NS - time.time_ns(), 0) / 1e9

    def closed_now(self) -> "Reply":
        gap_ns = min(time.time_ns() - self.arrived_ns, LATEST_CLOSE_NS)
        moments = {**(self.sample.moments or {}), CLOSE: self.sample.ns + gap_ns}
        sample = self.sample if gap_ns < CLOSE_NS else self.sample._replace(moments=moments)
        return replace(self, sample=sample, awaits_close=False)


@dataclass
class Ending:
    """Bare data has no framing, so the first replies show how long to wait for more."""

    size: int = 0
    patience_s: float = 0.0


def read_http(connection: Connection, request: Request, head: h11.Request) -> Reply:
    parser = h11.Connection(h11.CLIENT, KEPT_BYTES)
    parser.send(head)
    pieces, interims = _pieces(connection, request), itertools.count(1)
    moments: dict[str, int] = {}
    size, body, response = 0, b"", None
    while not isinstance(event := parser.next_event(), h11.EndOfMessage):
        if event is h11.NEED_DATA:
            parser.receive_data(data := next(pieces, b""))
            if not data and not response:
                raise h11.RemoteProtocolError("the connection was closed before a header came")
            moments.setdefault(FIRST, connection.latest_ns)
        elif isinstance(event, h11.Data):
            moments.setdefault(BODY, connection.latest_ns)
            size += len(event.data)
            body += event.data[: KEPT_BYTES - len(body)]
        elif isinstance(event, (h11.Response, h11.InformationalResponse)):
            if 100 <= event.status_code < 200 and event.status_code != 101:
                moments[INTERIM.format(min(next(interims), MAX_INTERIMS))] = connection.latest_ns
                continue
            response, moments[HEADER] = event, connection.latest_ns
            if parser.their_state is h11.SWITCHED_PROTOCOL:
                break
    assert response
    last_ns = connection.latest_ns
    # The last byte comes second, so that it lends its name to the moments that fall with it.
    moments = {FIRST: moments[FIRST], LAST: last_ns, BODY: last_ns, CLOSE: last_ns} | moments
    headers = dict(response.headers)
    signs = (
        headers.get(b"location", b"").partition(b"?")[0].decode(errors="replace"),
        "retry after" * (b"retry-after" in headers),
    )
    sample = _sample(request, f"HTTP {response.status_code}", size, body, moments)
    cookies = [value for name, value in response.headers if name == b"set-cookie"]
    is_open = parser.their_state is h11.DONE and not any(parser.trailing_data)
    awaits = parser.their_state is h11.MUST_CLOSE and not (request.until or connection.is_stale())
    return Reply(sample._replace(signs=signs), connection.sent_ns, cookies, is_open, awaits)


def read_bare(connection: Connection, request: Request, ending: Ending, hears_out: bool) -> Reply:
    pieces, deadline = _pieces(connection, request), time.monotonic() + request.timeout_ms / 1000
    head = next(pieces, b"")
    size, moments = len(head), dict.fromkeys([FIRST, LAST], connection.latest_ns)
    while head and request.until != "first-byte":
        if request.until:
            data, moments[LAST] = next(pieces, b""), connection.latest_ns
        elif hears_out or size < ending.size:
            patience_s = max(ending.patience_s, SILENCE_SECONDS * hears_out)
            if data := connection.unasked(min(time.monotonic() + patience_s, deadline)):
                gap_s = (connection.latest_ns - moments[LAST]) / 1e9
                ending.patience_s = max(ending.patience_s, (3 * gap_s + 0.01) * hears_out)
                moments[LAST] = connection.latest_ns
        else:
            break
        if not data:
            break
        if time.monotonic() > deadline:
            raise TimeoutError
        size += len(data)
        head += data[: KEPT_BYTES - len(head)]
    ending.size = max(ending.size, size * hears_out)
    code = re.match(rb"[1-5]\d\d(?=[ -])", head)  # as in SMTP and FTP
    outcome = f"reply {code[0].decode()}" if code else "reply" if size else "closed"
    return Reply(_sample(request, outcome, size, head, moments), connection.sent_ns)


def _pieces(connection: Connection, request: Request) -> Iterator[bytes]:
    deadline = time.monotonic() + request.timeout_ms / 1000
    while data := connection.read():
        if time.monotonic() > deadline:
            raise TimeoutError
        yield data


def _sample(
    request: Request, outcome: str, size: int, head: bytes, moments: dict[str, int]
) -> Sample:
    name = ONLY.get(request.until or "")
    return Sample(moments[name or LAST], outcome, size, head, None if name else moments)
