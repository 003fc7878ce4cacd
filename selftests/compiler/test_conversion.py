# SPDX-License-Identifier: MIT
"""Idioms that the conversion must handle, and those that it must refuse at their line."""

import pytest

from compiler.toolchain import HERE, audit, clang, compile_error, verdicts
from harness.support import run, write_policy

HEAD = (
    "int external(int); static int again(int n) { return n ? n * again(n - 1) : 1; } "
    "char huge[20000]; FIXED_TIME static int timed(int x) { return x; } "
    "FIXED_TIME_CONSTANT_TRACE int f(FIXED_TIME_SECRET int s, int n, char *p, char *q) {\n"
)
IDIOMS = {
    "compare": ["*arg1"],
    "bit_length": ["arg1"],
    "quotients": ["arg1"],
    "guarded_division": ["arg1"],
    "pick_point": ["arg1"],
    "translate": ["arg1"],
    "both.work": ["arg1"],
}


@pytest.mark.parametrize("level", ["-O0", "-O2 -g"])
def test_common_idioms_keep_their_results_and_pass_the_audit(tmp_path, level):
    program = tmp_path / "idioms"
    clang(*level.split(), "-Wall", "-Werror", HERE / "idioms.c", "-o", program)
    run(program, env={"FIXEDTIME_POLICY": write_policy(tmp_path, "[both]\nbudget = 1ms\n")})
    for name, secrets in IDIOMS.items():
        assert verdicts(audit(program, [name], *secrets)) == {}


def test_cpp_templates_and_references_are_converted(tmp_path):
    (tmp_path / "a.cpp").write_text("""#include <fixedtime.h>
        #include <algorithm>
        #include <array>
        extern "C" FIXED_TIME_CONSTANT_TRACE
        bool same(FIXED_TIME_SECRET const std::array<int, 8> &a, const std::array<int, 8> &b)
        {
            return std::equal(a.begin(), a.end(), b.begin(), [](int x, int y) { return x == y; });
        }""")
    clang("-O2", "-c", "a.cpp", cwd=tmp_path)
    assert verdicts(audit(tmp_path / "a.o", ["same"], "*arg1")) == {}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("while (s != 1) s = s & 1 ? 3 * s + 1 : s / 2;", "no public bound"),
        ("for (int i = 0; i < (s & 63); i++) p[i] = 0;", "no public bound"),
        ("s = p[s];", "unknown size"),
        ("s = huge[s];", "20000 bytes"),
        ("s = *(s ? p : q);", "chooses the pointer"),
        ("s = n / s;", "division"),
        ("s = s * 1.5;", "floating-point"),
        ("s = external(n);", "call to external"),
        ("s = ((int (*)(int))p)(n);", "indirect call"),
        ("s = timed(s);", "cannot open an interval"),
        ("__builtin_memcpy(p, q, s);", "length of this copy"),
        ("if (s) *(volatile char *)p = 0;", "volatile"),
        ('__asm__("" : "+r"(s));', "inline assembly"),
        ("if (s) __builtin_trap();", "side effects"),
        ("FIXED_TIME_SECRET int local = n; s += local;", "belongs on an integer or pointer"),
        ("if (s) goto b; a: s += *p; b: s *= 3; if (n--) goto a;", "entered in its middle"),
    ],
)
def test_what_cannot_be_converted_is_an_error_at_its_line(tmp_path, line, message):
    errors = compile_error(tmp_path, f"{HEAD}{line}\nreturn s; }}", "-O2")
    assert message in errors and "refused.c:3:" in errors


def test_recursion_and_a_function_without_secrets_are_errors(tmp_path):
    assert "recursion" in compile_error(tmp_path, f"{HEAD}return again(s); }}")
    source = "FIXED_TIME_CONSTANT_TRACE int f(int s) { return s; }"
    assert "no parameter is secret" in compile_error(tmp_path, source)
