# SPDX-License-Identifier: MIT
"""Reads the manual's pages, so that tests can run what they print."""

import re

from harness.support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK_OR_HEADING = re.compile(r"^```(\w*)\n(.*?)^```|^#+ ([^\n]*)", re.M | re.S)


def code(page):
    """The heading, the language and the text of each block of code."""
    heading = None
    for language, text, title in BLOCK_OR_HEADING.findall((ROOT / page).read_text()):
        if title:
            heading = title
        else:
            yield heading, language, text


def blocks(page, language, heading=None):
    return [
        text for under, kind, text in code(page) if kind == language and heading in (None, under)
    ]
