# SPDX-License-Identifier: MIT
"""The layouts that the command shares with C are those of the headers."""

import ctypes

from fixedtime.system import layouts, pages
from harness.support import ROOT, run


def test_every_field_lies_where_the_compiler_puts_it():
    checks = ['#include "core/report/status.h"', '#include "core/report/profile.h"']
    for kind in pages.StatusPage, pages.ProfileHeader, pages.SAMPLE, pages.HookRecord:
        name = f"struct {kind.__name__}"
        facts = {f"sizeof({name})": ctypes.sizeof(kind)}
        for field in (field for field, _ in kind._fields_ if not field.startswith("_")):
            facts[f"__builtin_offsetof({name}, {field})"] = getattr(kind, field).offset
        checks += [f'_Static_assert({fact} == {value}, "");' for fact, value in facts.items()]
    flags = "-fsyntax-only -D_GNU_SOURCE -Ilib/include -Ilib -Iuapi -xc -".split()
    run("cc", *flags, input="\n".join(checks), cwd=ROOT)


def test_a_field_that_is_aligned_beyond_its_size_keeps_its_place():
    layouts.define("aligned", [("a", ctypes.c_uint8), ("b", ctypes.c_uint64)], [0, 64], 128)
    assert (layouts.aligned.b.offset, ctypes.sizeof(layouts.aligned)) == (64, 128)


def test_every_rule_for_stalls_has_its_words():
    assert set(pages.STALL_RULES) == {layouts.FT_CREDITS, *layouts.names("FT_ABSORBS_")}
