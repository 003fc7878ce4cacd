# SPDX-License-Identifier: MIT
"""The product works where the CPU keeps a shadow stack, and where the kernel is gVisor."""

import pytest

from harness.hooking import HELPER, HOOKS, hook_policy
from harness.support import BUILD, run
from hooks.compiling import compile_c

MARKED = r"""
#include <signal.h>
#include <unistd.h>
int plain(int x) { return getpid() + x; }
int nested(int x) { return plain(x) + 1; }
int starts_with_call(int x);
__asm__(".type starts_with_call, @function; starts_with_call: call plain; ret\n"
        ".size starts_with_call, . - starts_with_call");
int main(void) { CALL(0); raise(SIGUSR1); CALL(1); raise(SIGUSR1); }
"""


def test_no_library_takes_a_programs_shadow_stack_away():
    """The self-test's probes break one on purpose, and run only in the command."""
    libraries = [*BUILD.glob("lib/libfixedtime*.so"), *BUILD.glob("lib/fixedtime/*.so")]
    unmarked = [path.name for path in libraries if "SHSTK" not in run("readelf", "-n", path).stdout]
    assert HELPER in libraries and unmarked == ["libfixedtime-selftest.so"]


@pytest.mark.parametrize("function", ["plain", "nested", "starts_with_call"])
def test_a_hooked_call_returns_as_a_shadow_stack_demands(tmp_path, function):
    """The last is the control: under a real shadow stack, the helper refuses that function."""
    program = compile_c(tmp_path / "marked", MARKED.replace("CALL(", f"{function}("), "-Wl,-z,now")
    policy = hook_policy(tmp_path, "marked:plain", "marked:nested", "marked:starts_with_call")
    helper = ["env", f"LD_PRELOAD={HELPER}", f"FIXEDTIME_POLICY={policy}"]
    returns, faults = map(int, run(HOOKS / "shadow_stack", *helper, program).stdout.split())
    assert returns > 20 and bool(faults) == (function == "starts_with_call")
