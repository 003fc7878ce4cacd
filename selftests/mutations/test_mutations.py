# SPDX-License-Identifier: MIT
"""Breaks a copy of the product on purpose, and checks that a test notices."""

import shutil
import sys
from typing import NamedTuple

import pytest

from harness.support import ROOT, run


class Mutation(NamedTuple):
    file: str
    sound: str
    broken: str
    test: str
    complaint: str  # shows that the test failed for the intended reason


MODEL = "selftests/cache/test_model.py::"
SPAN = "lib/core/pad/span.c"
EXIT_STEPS = [
    ("translations", SPAN, "ft_tlb_sweep(before_target(span, lead));"),
    ("stack", SPAN, "ft_x86_prefetch((uintptr_t)__builtin_frame_address(0), REFRESH_STACK);"),
    ("code", SPAN, "ft_x86_prefetch(span->caller - FT_CACHE_LINE, REFRESH_CODE);"),
    ("returns", SPAN, "ft_x86_forget_returns();"),
    ("l1", "lib/core/modes/cleanse.c", "ft_sweep_l1();"),
    ("next-begin", SPAN, "deadline->prepaid = (uint32_t)MIN(deadline->start - entry, prepayable);"),
]
MUTATIONS = {
    "stages": Mutation(
        "lib/core/pad/stages.h",
        "#define FT_STAGES 7",
        "#define FT_STAGES 0",
        "selftests/leakage/test_pad.py"
        "::test_no_test_tells_two_loops_apart_as_they_do_under_a_plain_spin[40]",
        "fixedtime: expected no leak",
    ),
    "rise": Mutation(
        "lib/core/pad/span.c",
        "if (missed && plan->rises &&",
        "if (missed && !plan &&",
        "selftests/rise/test_ways.py::test_few_probes_tell_a_class_that_overruns[api]",
        "assert count <= TELLING",
    ),
    **{
        probe: Mutation(
            file,
            step,
            f"if (0) {step}",
            f"selftests/leakage/test_exits.py::test_the_pad_evens_out[{probe}]",
            "< shown_ns / 2",
        )
        for probe, file, step in EXIT_STEPS
    },
    "cleanse": Mutation(
        "module/cleanse.c",
        "\tft_cleanse_unpadded();\n\tsteps =",
        "\tsteps =",
        MODEL + "test_cleansing_closes_the_channel_between_users_of_one_core[120]",
        "AssertionError: module (modelled)",
    ),
    "extension": Mutation(
        "lib/core/pad/credit.c",
        "events = counted(credit);",
        "",
        "selftests/kernel/test_module.py::test_deadlines_cleanses_and_holds_keep_exact_time[6.12]",
        "FAIL  global.preemption_extends_the_deadline",
    ),
    "colour": Mutation(
        "lib/core/kernel/exclusive.c",
        "error = ft_colour_remap(link);",
        "error = 0;",
        MODEL + "test_colouring_closes_the_channel_between_cores[6.12]",
        "AssertionError: coloured (modelled)",
    ),
}


@pytest.mark.parametrize("name", MUTATIONS)
def test_each_mutation_still_fits_the_source(name):
    mutation = MUTATIONS[name]
    assert (ROOT / mutation.file).read_text().count(mutation.sound) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", MUTATIONS)
def test_a_test_fails_without(name, tmp_path):
    mutation = MUTATIONS[name]
    copy = tmp_path / "tree"
    # The build comes too, with its times, so that only the broken part is made again.
    shutil.copytree(ROOT, copy, symlinks=True, ignore=shutil.ignore_patterns(".git", "packages"))
    source = copy / mutation.file
    source.write_text(source.read_text().replace(mutation.sound, mutation.broken))
    run("make", "-s", "-C", copy, "selftests", timeout=1800)

    command = [sys.executable, "-m", "pytest", "--tb=short", mutation.test]
    output = run(*command, cwd=copy, status=1, timeout=1800).stdout
    print(output)
    assert mutation.complaint in output
