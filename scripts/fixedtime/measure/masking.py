# SPDX-License-Identifier: MIT
"""Describes what was measured without the secrets in it, so that a record can be passed on.

Of a request only names and placeholders are kept. Of a command, so are the
program and the files that it names.
"""

import argparse
import itertools
import json
import os
import re
from collections.abc import Iterator
from typing import Any

PLACEHOLDER = "{}"
CSRF = "{csrf}"
MASK = "***"
PLACEHOLDERS = re.compile(r"(\{\}|\{csrf\})")
PUBLIC_HEADERS = {"accept", "connection", "content-type", "host", "user-agent"}
SECRET_NAME = re.compile(
    r"pass|pwd|secret|token|credential|authorization|cookie|session|signature|api.?key"
    r"|(?<![a-z])(pw|pin|t?otp|h?mac|sig|key|auth|code|sid|jwt)(?![a-z])",
    re.IGNORECASE,
)
FORM = re.compile(r"[\w.%\[\]-]+=(?!=*$)[^&\n]*(&[\w.%\[\]-]+=[^&\n]*)*")
FIELD = re.compile(r"(?<![\w-])(--?[\w-]++|\w++(?==))[= ](?=(\S*))")
OPTION = re.compile(r"--[a-z][a-z0-9_.-]{0,40}(=|$)|-[a-zA-Z]|[A-Z_][A-Z0-9_]{0,40}=(?!=*$)")


def mask(value: str) -> str:
    parts = PLACEHOLDERS.split(value)
    return "".join(part if index % 2 or not part else MASK for index, part in enumerate(parts))


def url(text: str) -> str:
    place, mark, query = text.partition("#")[0].partition("?")
    return place + mark + _form(query)


def command(words: list[str]) -> list[str]:
    """Any argument may be a secret, so a word is kept only as far as it is known to be none."""
    masked = words[:1]
    for before, word in itertools.pairwise(words):
        is_value = before.startswith("-") and "=" not in before and _is_secret_option(before)
        option = OPTION.match(word)
        name = option[0] if option and not (is_value and not word.startswith("--")) else ""
        rest = word.removeprefix(name)
        is_secret = _is_secret_option(name) if name else is_value
        masked.append(name + (rest if os.path.exists(rest) and not is_secret else mask(rest)))
    return masked


def request(args: argparse.Namespace) -> dict[str, Any]:
    headers = (line.partition(":") for line in args.header or [])
    steps = args.dialogue or []
    described = {
        "method": args.method,
        "user": args.user and _user(args.user),
        "headers": [
            f"{name}: {value.strip() if name.lower() in PUBLIC_HEADERS else mask(value.strip())}"
            for name, _, value in headers
        ],
        "cookies": [_form(cookie, ";") for cookie in args.cookie or []],
        "form": args.form and url(args.form),
        "csrf": args.csrf,
        "dialogue": [
            {"send": mask(os.fsdecode(step))}
            if isinstance(step, bytes)
            else {"await": os.fsdecode(step.pattern)}
            for step in steps
        ],
        "data": args.data and _body(args.data),
        "data_file": args.data_file,
        "sni": args.sni,
    }
    return {key: value for key, value in described.items() if value}


def classes_are_secret(args: argparse.Namespace) -> bool:
    """Whether the placeholder stands where a password or a token does."""
    return any(PLACEHOLDER in value and SECRET_NAME.search(name) for name, value in _fields(args))


def _fields(args: argparse.Namespace) -> Iterator[tuple[str, str]]:
    yield "password", (args.user or "").partition(":")[2]
    yield "cookie", ";".join(args.cookie or [])
    yield from (line.partition(":")[::2] for line in args.header or [])
    words = " ".join(args.client or ([] if args.url else args.command))
    yield from filter(lambda field: _is_secret_option(field[0]), FIELD.findall(words))
    for text in ((args.url or "").partition("?")[2], args.data or ""):
        yield from re.findall(r'([\w.%\[\]-]+)"?\s*[=: ]\s*("[^"]*"|[^&,\s]*)', text)


def _is_secret_option(name: str) -> bool:
    return bool(SECRET_NAME.search(name)) and not name.lower().endswith(("file", "path", "dir"))


def _user(text: str) -> str:
    """A token may stand as the name, with no password."""
    name, _, password = text.partition(":")
    return f"{name if password else mask(name)}:{mask(password)}"


def _form(text: str, separator: str = "&") -> str:
    fields = (field.partition("=") for field in text.split(separator))
    return separator.join(
        f"{name}={mask(value)}" if mark else mask(name) for name, mark, value in fields
    )


def _body(text: str) -> str:
    if FORM.fullmatch(text):
        return _form(text)
    try:
        return json.dumps(_leaves(json.loads(text))) if text != PLACEHOLDER else text
    except (ValueError, RecursionError):
        return mask(text)


def _leaves(item: object) -> object:
    if isinstance(item, dict):
        return {key: _leaves(value) for key, value in item.items()}
    return list(map(_leaves, item)) if isinstance(item, list) else mask(str(item))
