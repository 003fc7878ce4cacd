# SPDX-License-Identifier: MIT
"""Sends requests and times their replies, alone or two at once."""

import contextlib
import re
import select
import ssl
import time
from collections.abc import Iterator

import h11

from fixedtime.errors import UserError
from fixedtime.measure import form
from fixedtime.measure.connection import BUFFER_SIZE, Connection
from fixedtime.measure.loop import Sample
from fixedtime.measure.reply import Ending, Reply, read_bare, read_http
from fixedtime.measure.request import Message, Request

SILENCE_SECONDS = 0.2
WARM_UP, WARM_UP_SECONDS = 12, 2


class Client:
    """Both classes share a connection where they can, so that neither has a better one."""

    def __init__(self) -> None:
        self.connections: dict[tuple[tuple[str, int], str, bool], Connection] = {}
        self.ending = Ending()

    def close(self) -> None:
        while self.connections:
            self.connections.popitem()[1].socket.close()

    def sample(self, request: Request, hears_out: bool = False) -> Sample:
        with _explained(request):
            if request.until == "handshake":
                with _opened(request) as (connection, ns):
                    connection.flush()
                    return Sample(ns, "handshake done")
            sample = self._exchange(request, self._message(request), hears_out).sample
        # What was timed may have been a greeting that is slow to come.
        if hears_out and sample.ns > 1e8:
            self.check_silence(request, sample.ns)
        return sample

    def together(self, first: Request, second: Request, delay_s: float | None) -> list[Reply]:
        """Sends on two new connections: at once, or the second after a delay.

        Nothing else stays open, as a server may serve one connection at a time.
        """
        with _explained(first), contextlib.ExitStack() as stack:
            messages = [self._message(request, close=True) for request in (first, second)]
            self.close()
            one, _ = stack.enter_context(_opened(first))
            one.queue(messages[0].data)
            # Such a server shakes the second hand only once it has answered the first request.
            opens_late = delay_s is not None and second.tls
            if opens_late:
                _send(one, delay_s)
            with _explained(second):
                other, handshake_ns = stack.enter_context(_opened(second))
            other.queue(messages[1].data)
            if not opens_late:
                _send(one, delay_s)
            other.send()
            replies = self._as_they_come({one: (first, messages[0]), other: (second, messages[1])})
        last = replies[other]
        if opens_late:
            moments = {name: ns + handshake_ns for name, ns in (last.sample.moments or {}).items()}
            sample = last.sample._replace(ns=last.sample.ns + handshake_ns, moments=moments)
            last = Reply(sample, last.sent_ns - handshake_ns)
        return [replies[one], last]

    def warm_up(self, get: Request, start_seconds: float) -> None:
        """Wakes a new server's workers by a GET of neither class, which uses up no login's tries.

        A proxy that was started with its workers listens before they do.
        """
        deadline, left = time.monotonic() + start_seconds, WARM_UP
        get.timeout_ms = int(start_seconds * 1000)
        with contextlib.suppress(UserError):  # the classes' own requests will tell what is wrong
            while left and time.monotonic() < deadline:
                if self.sample(get).outcome in ("HTTP 502", "HTTP 503"):
                    time.sleep(SILENCE_SECONDS)
                else:
                    deadline, left = min(deadline, time.monotonic() + WARM_UP_SECONDS), left - 1
                self.close()

    def check_silence(self, request: Request, reply_ns: int) -> None:
        """Refuses a server that speaks unasked, since those words would be timed as its reply."""
        if request.is_http or request.until == "handshake":
            return
        with _explained(request), _opened(request) as (connection, _):
            connection.flush()
            deadline = time.monotonic() + SILENCE_SECONDS + 2 * reply_ns / 1e9
            words = connection.unasked(deadline)
        if words:
            mend = "more of it with --await REGEX" if request.dialogue else "it with --greeting"
            raise UserError(
                f"{request.where} says {words[:60]!r} before the message is sent, and that would "
                f"be timed in place of the reply; wait for {mend}"
            )

    def _message(self, request: Request, close: bool = False) -> Message:
        if not request.form:
            return request.render({}, None, close) if close else request.message
        page = self._exchange(request.form, request.form.message)
        # A redirect may well set the cookies, but it has no form.
        if not re.match("HTTP [23]", page.sample.outcome) and not page.set_cookies:
            raise UserError(
                f"the form at {request.form.url.path or '/'} answers {page.sample.outcome}; "
                "give the page that shows it with --form"
            )
        jar, name = form.cookies(page.set_cookies), request.args.csrf
        return request.render(jar, form.token(name, page.sample.head, jar) if name else None, close)

    def _exchange(self, request: Request, message: Message, hears_out: bool = False) -> Reply:
        key = request.address, request.server_name, bool(request.tls)
        connection = self.connections.pop(key, None)
        if connection and connection.is_stale():
            connection.socket.close()
            connection = None
        connection = connection or _open(request)[0]
        reply = None
        try:
            connection.queue(message.data)
            reply = self._read(connection, request, message, hears_out)
            if reply.awaits_close:
                select.select([connection], [], [], reply.close_patience_s())
                reply = reply.closed_now()
        finally:
            if reply and reply.keeps_connection:
                self.connections[key] = connection
            else:
                connection.socket.close()
        return reply

    def _read(
        self, connection: Connection, request: Request, message: Message, hears_out: bool = False
    ) -> Reply:
        if message.head:
            return read_http(connection, request, message.head)
        return read_bare(connection, request, self.ending, hears_out)

    def _as_they_come(
        self, waiting: dict[Connection, tuple[Request, Message]]
    ) -> dict[Connection, Reply]:
        """The kernel stamps a read with its latest packet, so no reply may wait for the other."""
        replies: dict[Connection, Reply] = {}
        while waiting:
            closing = {
                each: replies[each].close_patience_s() for each in waiting if each in replies
            }
            timeout_s = max(request.timeout_ms for request, _ in waiting.values()) / 1000
            ready = select.select(list(waiting), [], [], min([timeout_s, *closing.values()]))[0]
            if not ready and not closing:
                raise TimeoutError
            for connection in ready or [min(closing, key=closing.__getitem__)]:
                request, message = waiting[connection]
                if connection in closing:
                    replies[connection] = replies[connection].closed_now()
                else:
                    with _explained(request):
                        replies[connection] = self._read(connection, request, message)
                if not replies[connection].awaits_close:
                    del waiting[connection]
                    connection.socket.close()
        return replies


@contextlib.contextmanager
def _explained(request: Request) -> Iterator[None]:
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        cause = f"{error.verify_message}; give --cacert FILE, --sni NAME or --insecure"
    except ssl.SSLError as error:
        cause = f"TLS failed ({error.reason or error}); check the scheme and the port"
    except TimeoutError:
        cause = f"no full answer in {request.timeout_ms} ms; raise --timeout"
    except OSError as error:
        cause = f"{error.strerror or error}; check that the service runs there"
    except h11.RemoteProtocolError as error:
        cause = f"the reply is not HTTP ({error!s:.80}); check the scheme and the port"
    else:
        return
    raise UserError(f"{request.where}: {cause}")


def _open(request: Request) -> tuple[Connection, int]:
    """A connection that is ready for the timed message, and the time of its handshake."""
    connection = Connection(request.address, request.timeout_ms)
    try:
        ns = connection.start_tls(request.tls, request.server_name) if request.tls else 0
        for step in request.dialogue:
            if isinstance(step, bytes):
                connection.queue(step)
                connection.flush()
            else:
                _await(connection, step, request)
    except BaseException:
        connection.socket.close()
        raise
    return connection, ns


@contextlib.contextmanager
def _opened(request: Request) -> Iterator[tuple[Connection, int]]:
    connection, ns = _open(request)
    with connection.socket:
        yield connection, ns


def _await(connection: Connection, pattern: re.Pattern[bytes], request: Request) -> None:
    heard, deadline = b"", time.monotonic() + request.timeout_ms / 1000
    while not pattern.search(heard):
        data = connection.unasked(deadline)
        heard += data
        if not data or len(heard) > BUFFER_SIZE:
            raise UserError(
                f"{request.where}: nothing matched {pattern.pattern.decode(errors='replace')!r} "
                f"in {heard[-200:]!r}; correct --await or --send, or drop --greeting"
            )


def _send(connection: Connection, delay_s: float | None) -> None:
    connection.send()
    if delay_s:
        time.sleep(delay_s)
