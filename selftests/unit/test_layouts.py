# SPDX-License-Identifier: MIT
"""The layouts that the command shares with C are those of the headers."""

from fixedtime.system import layouts, pages
from harness.support import ROOT, run


def test_the_generated_layouts_are_current():
    mend = "run scripts/layouts.py >scripts/fixedtime/system/layouts.py"
    with open(layouts.__file__) as kept:
        assert kept.read() == run(ROOT / "scripts/layouts.py").stdout, mend


def test_every_constant_that_a_page_can_hold_has_a_meaning():
    assert set(pages.STALL_RULES) == {layouts.FT_CREDITS, *layouts.names("FT_ABSORBS_")}
    assert set(pages.HOOK_STATES) == set(layouts.names("FT_HOOK_"))
    assert pages.ABORTS == ("conflict", "capacity", "explicit", "other")
