# SPDX-License-Identifier: MIT
"""Table reads that share a vector pass give what plain ones do, and pass the audit."""

import ctypes
import itertools
import random

import pytest

from compiler.toolchain import audit, clang, memcheck, needs_avx2, verdicts
from harness.support import ROOT, run

FUNCTION = """CONVERTED void %s(FIXED_TIME_SECRET const uint16_t *at, int unused, int open,
        struct { uint64_t out[20]; %s table[%d]; } *memory)
{
uint64_t *out = memory->out;
%s
}
"""
MEMORY = 5600  # bytes
PRELUDE = """#include <fixedtime.h>
#ifdef FIXEDTIME_PLUGIN
#define CONVERTED FIXED_TIME_CONSTANT_TRACE
#else
#define CONVERTED
#endif
#define T memory->table
typedef struct { uint8_t a, b; uint16_t c; } record;
"""


def reads(count):
    """Loads all come before the stores, which might otherwise change an index."""
    values = ", ".join(f"T[at[{i}]]" for i in range(count))
    stores = " ".join(f"out[{i}] = got[{i}];" for i in range(count))
    return f"uint64_t got[] = {{ {values} }}; {stores}"


# Type, entries and body. The sizes lie around those of a vector, a row of four, and a loop.
CASES = {
    "one_vector": ("uint8_t", 16, reads(2)),
    "overlapping_vectors": ("uint8_t", 26, reads(3)),
    "odd_bytes": ("uint8_t", 65, reads(2)),
    "more_reads_than_lanes": ("uint8_t", 256, reads(17)),
    "too_many_bytes_to_shuffle": ("uint8_t", 260, reads(3)),
    "halves": ("uint16_t", 70, reads(3)),
    "few_words": ("uint32_t", 7, reads(3)),
    "one_word": ("uint32_t", 203, reads(1)),
    "one_word_of_many": ("uint32_t", 1350, reads(1)),
    "many_words": ("uint32_t", 203, reads(9)),
    "long_words": ("uint64_t", 101, reads(2)),
    "fields": ("record", 100, "record *r = &T[at[0]]; *out = r->a + 3 * r->b + 999 * r->c;"),
    "chained": ("uint8_t", 256, "*out = T[T[at[0]]] << 8 | T[T[at[1]]];"),
    "table_written": ("uint8_t", 32, "int a = T[at[0]]; T[5] ^= 9; *out = a << 8 | T[at[1]];"),
    "index_written": (
        "uint8_t",
        32,
        "int a = T[at[0]]; out[open] = at[1]; out[9] = a << 8 | T[out[1] & 31];",
    ),
}
TARGETS = [
    "-O2",
    pytest.param("-O1 -mssse3", marks=needs_avx2),
    pytest.param("-O2 -mavx2", marks=needs_avx2),
    *(
        pytest.param(f"{level} {target}", marks=[needs_avx2, pytest.mark.slow])
        for level, target in itertools.product(
            ["-O0", "-Os", "-O3", "-O2 -flto"], ["-msse2", "-mssse3", "-march=x86-64-v3"]
        )
    ),
]


def behaviour(library, name):
    """Each read meets each entry."""
    function, numbers, results = ctypes.CDLL(str(library))[name], random.Random(name), []
    entries = CASES[name][1]
    orders = [numbers.sample(range(entries), entries) for _ in range(20)]
    for indexes in zip(*orders, strict=True):
        memory = ctypes.create_string_buffer(numbers.randbytes(MEMORY))
        function((ctypes.c_uint16 * 20)(*indexes), 0, numbers.randrange(2), memory)
        results.append(memory.raw)
    return results


@pytest.mark.parametrize("flags", TARGETS)
def test_reads_that_share_a_pass_keep_their_results_and_hide_their_indexes(tmp_path, flags):
    source, plain, converted = tmp_path / "a.c", tmp_path / "plain.so", tmp_path / "converted.so"
    source.write_text(PRELUDE + "".join(FUNCTION % (name, *case) for name, case in CASES.items()))
    common = ["-w", "-fPIC", "-shared", source, "-o"]
    run("gcc", f"-I{ROOT}/lib/include", *common, plain)
    clang(*flags.split(), *common, converted)

    assert [name for name in CASES if behaviour(plain, name) != behaviour(converted, name)] == []
    assert verdicts(audit(converted, CASES, "*arg1")) == {}
    assert verdicts(audit(plain, CASES, "*arg1")).keys() == CASES.keys()
    if "avx2" in flags:
        assert memcheck(converted, list(CASES)) == set()
        assert "vpermd" in run("objdump", "--disassemble=many_words", converted).stdout
