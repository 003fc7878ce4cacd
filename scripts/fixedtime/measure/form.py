# SPDX-License-Identifier: MIT
"""Takes from a form's page what a browser would send back: its cookies and its CSRF token."""

import contextlib
import json
import os
from collections.abc import Iterable
from html.parser import HTMLParser
from urllib.parse import unquote

from fixedtime.errors import UserError


class _Fields(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.values: dict[str, str] = {}

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        name, value = given.get("name"), given.get("value") or given.get("content")
        if tag in ("input", "meta") and name and value:
            self.values.setdefault(name, value)


def cookies(set_cookie_lines: Iterable[bytes]) -> dict[str, str]:
    """Their scope does not matter: they go back once, to the server that has just set them."""
    pairs = (os.fsdecode(line).partition(";")[0] for line in set_cookie_lines)
    return dict(pair.strip().partition("=")[::2] for pair in pairs if "=" in pair)


def token(name: str, page: bytes, jar: dict[str, str]) -> str:
    """The value of an input or meta element, of a JSON object's key, or of a cookie."""
    text, fields = os.fsdecode(page), _Fields()
    fields.feed(text)
    found = {key: unquote(value) for key, value in jar.items()} | fields.values
    with contextlib.suppress(ValueError, AttributeError, RecursionError):
        found |= {key: value for key, value in json.loads(text).items() if isinstance(value, str)}
    if name not in found:
        offered = f"it has {', '.join(map(repr, found)):.300}" if found else "it has none"
        raise UserError(
            f"--csrf {name}: the form has no such field or cookie ({offered}); "
            "correct the name, or give the form's page with --form"
        )
    if "\r" in found[name] or "\n" in found[name]:
        raise UserError(f"--csrf {name}: its value has a line break, so it is no token")
    return found[name]
