# SPDX-License-Identifier: MIT
"""The library and the module keep the ABI of abi.txt; it may only grow."""

import re

import pytest

import abi
from harness.support import ROOT


def declarations_after(folder, old, new):
    for header in abi.HEADERS:
        (folder / header.name).write_text(header.read_text().replace(old, new))
    assert any(new in (folder / header.name).read_text() for header in abi.HEADERS)
    return set(abi.declarations([folder / header.name for header in abi.HEADERS]))


def test_nothing_in_the_baseline_has_changed():
    assert sorted(abi.baseline() - abi.facts()) == []


@pytest.mark.parametrize(
    ("old", "new", "noticed"),
    [
        ("__u64 nmis;", "__u64 extra, nmis;", "field fixedtime_counters.nmis"),
        ("uint64_t budget_ns;", "uint32_t budget_ns;", "field fixed_time_options.budget_ns"),
        ("FIXED_TIME_WAIT_SPIN,", "FIXED_TIME_WAIT_SPIN = 1,", "constant FIXED_TIME_WAIT_SLEEP"),
        ("FIXEDTIME_IOC(4)", "FIXEDTIME_IOC(40)", "constant FIXEDTIME_IOC_RANDOM"),
        ("fixed_time_alloc(size_t size)", "fixed_time_alloc(int size)", "fixed_time_alloc ("),
    ],
)
def test_a_break_is_noticed(tmp_path, old, new, noticed):
    kept = declarations_after(tmp_path, old, new)
    assert any(noticed in fact for fact in abi.baseline() - kept)


def test_an_appended_field_is_no_break(tmp_path):
    header = abi.HEADERS[0].read_text()
    last = re.search(r"struct fixed_time_stats \{.*?([^\n]*\n)\};", header, re.DOTALL)[1]
    assert declarations_after(tmp_path, last, f"{last} uint64_t extra;") > set(abi.declarations())


def test_the_symbols_file_lists_every_export():
    text = (ROOT / "debian/libfixedtime1.symbols").read_text()
    assert set(re.findall(r"^ (fixed_time\w+@\w+) ", text, re.MULTILINE)) == abi.exports()


def test_the_header_declares_exactly_the_exports():
    declared = re.findall(r"^call .*?\b(fixed_time_\w+) \(", "\n".join(abi.declarations()), re.M)
    assert set(declared) == {symbol.partition("@")[0] for symbol in abi.exports()}
