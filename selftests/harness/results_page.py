# SPDX-License-Identifier: MIT
"""Rewrites the parts of docs/results.md that scripts/evidence and scripts/bench measure."""

import platform
import re
from collections.abc import Mapping

from fixedtime.errors import UserError
from fixedtime.system import machine
from harness.support import ROOT

PAGE = ROOT / "docs/results.md"


def with_parts(text: str, parts: Mapping[str, str]) -> str:
    """A part lies between a comment that names it and the next that says "end"."""
    for name, part in parts.items():
        place = re.search(rf"<!-- {re.escape(name)} -->\n(.*?)<!-- end -->", text, re.DOTALL)
        if not place:
            raise UserError(f"{PAGE} has no place for this table; add <!-- {name} -->")
        text = f"{text[: place.start(1)]}\n{part}\n\n{text[place.end(1) :]}"
    return text


def publish(parts: Mapping[str, str]) -> None:
    cpu = f"The CPU is {machine.cpu()}, under Linux {platform.release().partition('-')[0]}."
    PAGE.write_text(with_parts(PAGE.read_text(), {"machine": cpu, **parts}))
