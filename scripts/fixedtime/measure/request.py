# SPDX-License-Identifier: MIT
"""Builds one class's request to the user's own service."""

import argparse
import base64
import functools
import os
import re
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import SplitResult, quote, urljoin, urlsplit

import h11

from fixedtime.errors import UserError
from fixedtime.measure.masking import CSRF
from fixedtime.measure.options import timeout_ms

DEFAULT_PORTS = {"http": 80, "https": 443, "tcp": None, "tls": None}
TOKEN = r"[\w!#$%&'*+.^`|~-]+"
FORM_TYPE = "application/x-www-form-urlencoded"

Headers = list[tuple[str, str]]


class Message(NamedTuple):
    data: bytes
    head: h11.Request | None = None  # on which the framing of the reply depends


class Request:
    """`message` is all of it but what its form supplies, which `render` adds."""

    def __init__(self, args: argparse.Namespace, until: str | None, option: str = "--url") -> None:
        self.args = args
        self.url, self.origin = parse_url(args.url, option)
        self.is_http = self.url.scheme.startswith("http")
        self.server_name: str = args.sni or self.origin[0]
        is_tls = self.url.scheme in ("https", "tls")
        self.tls = _tls_context(args.cacert, bool(args.insecure)) if is_tls else None
        self.timeout_ms = timeout_ms(args)
        self.until = until
        self.dialogue: list[bytes | re.Pattern[bytes]] = args.dialogue or []

        self.body = None if args.data is None else os.fsencode(args.data)
        if args.data_file:
            self.body = Path(args.data_file).read_bytes()
        self.method: str = args.method or ("GET" if self.body is None else "POST")
        self.headers = _headers(args, self.url, self.body is not None)
        self._check()
        self.address = self.origin
        if self.origin in args.via:  # a proxy stands in for that server, and speaks no TLS
            self.address, self.tls = args.via[self.origin], None
        self.message = self.render({}, None)
        self.form = None
        if args.form or args.csrf:
            self.form = self.get(args.form or "", "--form", as_same_user=True)
        if args.csrf and CSRF.encode() not in self._raw() and not self._has_form_data():
            raise UserError(f"--csrf {args.csrf}: write {CSRF} where the token goes in the request")
        if not args.csrf and CSRF.encode() in self._raw():
            raise UserError(f"the request has {CSRF}; name the token's field with --csrf NAME")

    @property
    def where(self) -> str:
        return f"{self.address[0]} port {self.address[1]}"

    def get(self, url: str, option: str, as_same_user: bool = False) -> "Request":
        """A GET of a URL or of a path beside this one. Credentials go to this origin only."""
        url = urljoin(self.args.url, url)
        parts, address = parse_url(url, option)
        same_origin = (parts.scheme, address) == (self.url.scheme, self.origin)
        if not parts.scheme.startswith("http") or (as_same_user and not same_origin):
            whose = (
                "a page at the scheme, host and port of --url" if as_same_user else "an HTTP URL"
            )
            raise UserError(f"{option} {url}: give {whose}")
        kept = [h for h in self.args.header or [] if same_origin and CSRF not in h]
        wanted = r"(?!content-|transfer-)" if as_same_user else "host:"
        changes = dict.fromkeys(["method", "data", "data_file", "form", "csrf", "dialogue"])
        if not as_same_user:
            changes |= dict.fromkeys(["user", "cookie"])
        if not same_origin:
            changes["sni"] = None
        if parts.scheme == "http":
            changes |= dict.fromkeys(["cacert", "insecure"])
        headers = [header for header in kept if re.match(wanted, header, re.I)]
        values = vars(self.args) | changes | {"url": url, "header": headers}
        return Request(argparse.Namespace(**values), self.until, option)

    def render(self, cookies: Mapping[str, str], token: str | None, close: bool = False) -> Message:
        if not self.is_http:
            return Message(self.body or b"")
        body, headers = self.body, self.headers
        target = (self.url.path or "/") + (f"?{self.url.query}" if self.url.query else "")
        if token is not None:
            quoted = quote(os.fsencode(token), safe="")
            if body is not None and CSRF.encode() not in self._raw():
                body += f"{'&' if body else ''}{quote(self.args.csrf)}={quoted}".encode()
            elif body:
                inside = quoted if self._has_form_data() else token
                body = body.replace(CSRF.encode(), os.fsencode(inside))
            target = target.replace(CSRF, quoted)
            headers = [(name, value.replace(CSRF, token)) for name, value in headers]
        if cookies:
            headers = _with_cookies(headers, cookies)
        names = {name.lower() for name, _ in headers}
        framing = names & {"content-length", "transfer-encoding"}
        if len(framing) > 1:
            raise UserError("give either Content-Length or Transfer-Encoding, and not both")
        if body is not None and not framing:
            headers = [*headers, ("Content-Length", str(len(body)))]
        if close and "connection" not in names:
            headers = [*headers, ("Connection", "close")]
        try:
            head = h11.Request(
                method=os.fsencode(self.method),
                target=quote(os.fsencode(target), safe="/?&=%:@+,;$!*()[]"),
                headers=[(os.fsencode(name), os.fsencode(value)) for name, value in headers],
            )
            events = head, *[h11.Data(body or b"")] * bool(body), h11.EndOfMessage()
            writer = h11.Connection(h11.CLIENT)
            return Message(b"".join(writer.send(event) or b"" for event in events), head)
        except h11.LocalProtocolError as error:
            raise UserError(f"the request is malformed: {error}; correct --header") from None

    def _raw(self) -> bytes:
        return os.fsencode(f"{self.args.url} {self.headers}") + (self.body or b"")

    def _has_form_data(self) -> bool:
        types = (value for name, value in self.headers if name.lower() == "content-type")
        return self.body is not None and next(types, "").startswith(FORM_TYPE)

    def _check(self) -> None:
        args, scheme = self.args, self.url.scheme
        if not self.tls and (self.until == "handshake" or args.sni or args.cacert or args.insecure):
            raise UserError(f"--url {args.url} does not use TLS; write https:// or tls://")
        http_options = args.user, args.header, args.method, args.cookie, args.form, args.csrf
        if not self.is_http and any(http_options):
            raise UserError(f"{scheme}:// sends only --data; write http:// for HTTP options")
        if not self.is_http and not self.body and self.until != "handshake":
            raise UserError(f"--url {args.url}: nothing to send; add --data or --data-file")
        if self.dialogue and (self.is_http or self.until == "handshake"):
            raise UserError("--greeting, --send and --await precede data on tcp:// or tls:// only")
        if not re.fullmatch(TOKEN, self.method):
            raise UserError(f"--method {self.method!r} is malformed; write one word, such as POST")


def parse_url(text: str, option: str) -> tuple[SplitResult, tuple[str, int]]:
    try:
        url = urlsplit(text)
        port = url.port or DEFAULT_PORTS.get(url.scheme)
    except ValueError as error:
        raise UserError(f"{option} {text}: {error}; write it as http://HOST:PORT/PATH") from None
    if url.scheme not in DEFAULT_PORTS or not url.hostname or not port:
        raise UserError(
            f"{option} {text}: incomplete; write http://HOST[:PORT]/PATH, "
            "https://HOST[:PORT]/PATH, tcp://HOST:PORT or tls://HOST:PORT"
        )
    if url.username is not None:
        raise UserError(f"{option} holds a user name; give it with --user NAME:PASSWORD")
    return url, (url.hostname, port)


@functools.cache
def _tls_context(cacert: str | None, insecure: bool) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=cacert)
    except OSError as error:
        raise UserError(f"--cacert {cacert}: {error.strerror}; give a PEM file") from None
    if insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _headers(args: argparse.Namespace, url: SplitResult, has_body: bool) -> Headers:
    defaults = {"Host": url.netloc, "User-Agent": "fixedtime"}
    if args.user:
        if ":" not in args.user:
            raise UserError(f'--user "{args.user}" has no password; write NAME:PASSWORD')
        defaults["Authorization"] = "Basic " + base64.b64encode(os.fsencode(args.user)).decode()
    if has_body:
        defaults["Content-Type"] = FORM_TYPE
    given = []
    for line in args.header or []:
        if not re.fullmatch(rf"{TOKEN}:[^\r\n]*", line):
            raise UserError(f"--header {line!r} is malformed; write 'NAME: VALUE' on one line")
        name, _, value = line.partition(":")
        defaults.pop(name.title(), None)
        given.append((name, value.strip()))
    for cookie in args.cookie or []:
        if not re.fullmatch(rf"{TOKEN}=[^\r\n]*", cookie):
            raise UserError("a --cookie is malformed; write NAME=VALUE on one line")
        given = _with_cookies(given, _cookies(cookie))
    return [*defaults.items(), *given]


def _cookies(text: str) -> dict[str, str]:
    return dict(part.strip().partition("=")[::2] for part in text.split(";") if part.strip())


def _with_cookies(headers: Headers, cookies: Mapping[str, str]) -> Headers:
    """A request has one Cookie header, in which the new cookies replace their namesakes."""
    old = _cookies(";".join(value for name, value in headers if name.lower() == "cookie"))
    line = "; ".join(f"{name}={value}" for name, value in {**old, **cookies}.items())
    return [*(header for header in headers if header[0].lower() != "cookie"), ("Cookie", line)]
