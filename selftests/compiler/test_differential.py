# SPDX-License-Identifier: MIT
"""On random programs the conversion keeps behaviour, and the audit agrees with memcheck."""

import ctypes
import random
import re

import pytest

from compiler import programs
from compiler.toolchain import (
    HAS_AVX2,
    LEVELS,
    audit,
    clang,
    memcheck,
    memcheck_instructions,
    verdicts,
)
from fixedtime.audit.verify import INCONCLUSIVE, LEAK
from harness.support import ROOT, run

CALLS = 200
# Valgrind emulates this instruction through memory, so it sees a secret address there.
REGISTER_BT = re.compile(r"bt +%\w+,%\w+")
# These reach a local array by a public index whose range the audit cannot see.
BEYOND_THE_AUDIT = {"f310", "f1157", "f1254", "f1293"}


def behaviour(library, name):
    function, numbers, results = ctypes.CDLL(str(library))[name], random.Random(name), []
    for _ in range(CALLS):
        out = (ctypes.c_uint32 * 16)()
        secret = ctypes.c_uint32(numbers.getrandbits(numbers.choice([3, 32])))
        results.append((function(numbers.randbytes(16), secret, numbers.randrange(8), out), *out))
    return results


def check(folder, level, seeds, wide):
    source, plain, converted = folder / "random.c", folder / "plain.so", folder / "converted.so"
    source.write_text(programs.source(seeds))
    names = [f"f{seed}" for seed in seeds]
    common = [level, "-w", "-fPIC", "-shared", source, "-o"]
    run("gcc", f"-I{ROOT}/lib/include", *common, plain)
    clang(*common, converted, *["-mavx2"] * (wide and HAS_AVX2))

    assert [name for name in names if behaviour(plain, name) != behaviour(converted, name)] == []
    doubts = verdicts(audit(converted, names, "*arg1", "arg2"))
    assert doubts.keys() <= BEYOND_THE_AUDIT, doubts
    assert all(verdict == INCONCLUSIVE for verdict, *_ in doubts.values())
    for name in memcheck(converted, names):
        flagged = memcheck_instructions(converted, name)
        assert flagged and all(map(REGISTER_BT.fullmatch, flagged)), (name, flagged)

    leaky = memcheck(plain, names)
    assert len(leaky) > len(names) / 2
    reports = audit(plain, leaky, "*arg1", "arg2")
    assert {name for name, report in reports.items() if report.verdict == LEAK} == leaky


@pytest.mark.parametrize("half", [0, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("level", LEVELS)
def test_conversion_keeps_behaviour_and_removes_every_leak(tmp_path, level, half):
    first = 100 * LEVELS.index(level) + 6 * half
    check(tmp_path, level, range(first, first + 6), wide=level in ("-O1", "-O3"))


@pytest.mark.slow
@pytest.mark.parametrize("first", range(1000, 1400, 50))
def test_the_same_holds_for_many_more_programs(tmp_path, first):
    check(tmp_path, LEVELS[first // 50 % 4], range(first, first + 50), wide=first >= 1200)
