# SPDX-License-Identifier: MIT
"""The manual's links lead somewhere, and the README leads to every page."""

import re

import pytest

from harness.manual import PAGES
from harness.support import ROOT


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def links(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        name, _, anchor = target.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


def test_the_readme_links_to_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {path for path, _ in links(readme)} == {readme}


def test_every_page_that_the_source_names_exists():
    named = re.compile(r"\bdocs/[\w-]+\.md\b")
    for folder in "debian examples lib man module monitoring scripts selftests uapi".split():
        for path in (ROOT / folder).rglob("*"):
            if path.is_file() and not {"__pycache__", "build"} & set(path.relative_to(ROOT).parts):
                for page in named.findall(path.read_text(errors="replace")):
                    assert (ROOT / page).exists(), f"{path} names {page}"
