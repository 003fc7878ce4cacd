# SPDX-License-Identifier: MIT
"""docs/abi.md is enough to write a client: its tables are the headers', and the module agrees."""

import runpy

import pytest

from harness.support import ROOT, run

FOLDER = ROOT / "selftests/kernel"


def test_the_manuals_tables_are_those_of_the_headers():
    tables = runpy.run_path(str(FOLDER / "abi_tables.py"))
    mend = "run python3 selftests/kernel/abi_tables.py"
    assert tables["MANUAL"].read_text() == tables["manual"](), mend


@pytest.mark.guest
@pytest.mark.slow
def test_a_client_that_reads_only_the_manual_can_make_every_request():
    options = ["--memory", 256, "--param", "reserve_colours=4"]
    client = ["python3", FOLDER / "manual_client.py", ROOT / "docs/abi.md"]
    output = run(ROOT / "scripts/vm", *options, "--", *client, timeout=3600).stdout
    assert output == "10 requests, 2 pages and netlink\n"
