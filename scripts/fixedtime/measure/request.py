# SPDX-License-Identifier: MIT
"""Builds and times requests to the user's own service."""

import argparse
import base64
import http.client
import os
import re
import ssl
import time
from pathlib import Path
from typing import Any, cast
from urllib.parse import SplitResult, quote, urlsplit

from fixedtime.errors import UserError
from fixedtime.measure.connection import BUFFER_SIZE, Connection
from fixedtime.measure.loop import Sample
from fixedtime.measure.options import timeout_ms

DEFAULT_PORTS = {"http": 80, "https": 443, "tcp": None, "tls": None}
TOKEN = r"[\w!#$%&'*+.^`|~-]+"


class Request:
    """One class's request."""

    def __init__(self, args: argparse.Namespace, until: str) -> None:
        url, self.address = _parse_url(args.url)
        self.is_http = url.scheme.startswith("http")
        self.server_name: str = args.sni or self.address[0]
        self.tls = _tls_context(args) if url.scheme in ("https", "tls") else None
        self.timeout_ms = timeout_ms(args)
        self.until = until

        body = None if args.data is None else os.fsencode(args.data)
        if args.data_file:
            body = Path(args.data_file).read_bytes()
        self.method: str = args.method or ("GET" if body is None else "POST")
        self.bytes = _http_bytes(args, url, self.method, body) if self.is_http else body or b""
        if not self.tls and (until == "handshake" or args.sni or args.cacert or args.insecure):
            raise UserError(f"--url {args.url} does not use TLS; write https:// or tls://")
        if not self.is_http and (args.user or args.header or args.method):
            raise UserError(f"{url.scheme}:// sends only --data; write http:// for HTTP options")
        if not self.bytes and until != "handshake":
            raise UserError(f"--url {args.url}: nothing to send; add --data or --data-file")

    @property
    def where(self) -> str:
        return f"{self.address[0]} port {self.address[1]}"


class Client:
    """Sends requests. Both classes share a connection where they can, so none has a better one."""

    def __init__(self) -> None:
        self.connections: dict[tuple[tuple[str, int], str, bool], Connection] = {}
        self.replies_in_pieces = False

    def close(self) -> None:
        for connection in self.connections.values():
            connection.socket.close()

    def sample(self, request: Request) -> Sample:
        try:
            return self._sample(request)
        except ssl.SSLCertVerificationError as error:
            cause = f"{error.verify_message}; give --cacert FILE, --sni NAME or --insecure"
        except ssl.SSLError as error:
            cause = f"TLS failed ({error.reason or error}); check the scheme and the port"
        except TimeoutError:
            cause = f"no full answer in {request.timeout_ms} ms; raise --timeout"
        except OSError as error:
            cause = f"{error.strerror or error}; check that the service runs there"
        except http.client.HTTPException as error:
            cause = f"the reply is not HTTP ({error!r:.80}); check the scheme and the port"
        raise UserError(f"{request.where}: {cause}")

    def _sample(self, request: Request) -> Sample:
        key = request.address, request.server_name, bool(request.tls)
        connection = self.connections.pop(key, None)
        if connection and connection.is_stale():
            connection.socket.close()
            connection = None
        keep = False
        try:
            if not connection:
                connection = Connection(request.address, request.timeout_ms)
                if request.tls:
                    ns = connection.start_tls(request.tls, request.server_name)
                    if request.until == "handshake":
                        connection.flush()
                        return Sample(ns, "handshake done")
            connection.queue(request.bytes)
            outcome, keep = _read_reply(connection, request)
        finally:
            if connection and keep:
                self.connections[key] = connection
            elif connection:
                connection.socket.close()
        first, last = connection.first_ns or 0, connection.latest_ns
        self.replies_in_pieces |= first != last
        return Sample(last if request.until == "last-byte" else first, outcome)


def _read_reply(connection: Connection, request: Request) -> tuple[str, bool]:
    """The outcome, and whether the connection can take another request."""
    deadline = time.monotonic() + request.timeout_ms / 1000
    source: Any = connection
    if request.is_http:
        source = http.client.HTTPResponse(cast(Any, connection), method=request.method)
        source.begin()
    elif request.until == "first-byte":
        return "reply" if connection.read(BUFFER_SIZE) else "closed", False
    size = 0
    while data := (source.read1 if request.is_http else source.read)(BUFFER_SIZE):
        size += len(data)
        if time.monotonic() > deadline:
            raise TimeoutError
    if request.is_http:
        return f"HTTP {source.status}", not source.will_close
    return "reply" if size else "closed", False


def _parse_url(text: str) -> tuple[SplitResult, tuple[str, int]]:
    try:
        url = urlsplit(text)
        port = url.port or DEFAULT_PORTS.get(url.scheme)
    except ValueError as error:
        raise UserError(f"--url {text}: {error}; write it as http://HOST:PORT/PATH") from None
    if url.scheme not in DEFAULT_PORTS or not url.hostname or not port:
        raise UserError(
            f"--url {text}: incomplete; write http://HOST[:PORT]/PATH, https://HOST[:PORT]/PATH, "
            "tcp://HOST:PORT or tls://HOST:PORT"
        )
    if url.username is not None:
        raise UserError("--url holds a user name; give it with --user NAME:PASSWORD")
    return url, (url.hostname, port)


def _tls_context(args: argparse.Namespace) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=args.cacert)
    except OSError as error:
        raise UserError(f"--cacert {args.cacert}: {error.strerror}; give a PEM file") from None
    if args.insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _http_bytes(
    args: argparse.Namespace, url: SplitResult, method: str, body: bytes | None
) -> bytes:
    headers = {"Host": url.netloc, "User-Agent": "fixedtime"}
    if args.user:
        if ":" not in args.user:
            raise UserError(f'--user "{args.user}" has no password; write NAME:PASSWORD')
        headers["Authorization"] = "Basic " + base64.b64encode(os.fsencode(args.user)).decode()
    if body is not None:
        headers["Content-Type"] = "application/x-www-form-urlencoded"
        headers["Content-Length"] = str(len(body))
    lines = args.header or []
    for line in lines:
        if not re.fullmatch(rf"{TOKEN}:[^\r\n]*", line):
            raise UserError(f"--header {line!r} is malformed; write 'NAME: VALUE' on one line")
        headers.pop(line.partition(":")[0].title(), None)
    if not re.fullmatch(TOKEN, method):
        raise UserError(f"--method {method!r} is malformed; write one word, such as POST")
    target = (url.path or "/") + (f"?{url.query}" if url.query else "")
    head = [
        f"{method} {quote(os.fsencode(target), safe='/?&=%:@+,;$!*()[]')} HTTP/1.1",
        *(f"{name}: {value}" for name, value in headers.items()),
        *lines,
    ]
    return os.fsencode("\r\n".join([*head, "", ""])) + (body or b"")
