# SPDX-License-Identifier: MIT
"""The product works where the CPU keeps a shadow stack, and where the kernel is gVisor."""

import os
import shutil

import pytest

from harness.hooking import BUDGET_NS, CALLER, HELPER, HOOKS, assert_padded, hook_policy
from harness.support import BUILD, FIXEDTIME, run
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


@pytest.fixture
def gvisor(tmp_path):
    runsc = os.environ.get("RUNSC") or shutil.which("runsc")
    if not runsc:
        pytest.skip("needs Debian 13's runsc, on the PATH or in RUNSC")
    return [runsc, f"--root={tmp_path}/state", "--rootless", "--network=none", "--ignore-cgroups"]


@pytest.mark.slow
def test_gvisor_runs_a_native_hook(tmp_path, gvisor):
    policy = hook_policy(tmp_path, "libsubject.so:subject_add")
    assert_padded(run(*gvisor, "do", FIXEDTIME, "run", "--policy", policy, "--", CALLER, "add"))


@pytest.mark.slow
@pytest.mark.parametrize("way", ["hook", "binding"])
def test_gvisor_runs_python(tmp_path, gvisor, way):
    policy = hook_policy(tmp_path, "python:__main__:work")
    if way == "hook":
        source, command = "def work(): pass", [FIXEDTIME, "run", "--policy", policy, "--"]
    else:
        source = "import fixedtime; work = fixedtime.protect('test')(lambda: 0)"
        command = ["env", f"FIXEDTIME_POLICY={policy}", f"PYTHONPATH={BUILD}/lib/fixedtime/python"]
    source += "\nfrom time import monotonic_ns as now; start = now(); work(); print(now() - start)"
    assert int(run(*gvisor, "do", *command, "/usr/bin/python3", "-c", source).stdout) >= BUDGET_NS


@pytest.mark.slow
def test_gvisor_pads_a_forked_worker(tmp_path, gvisor):
    """It cannot wipe the page that a child must not share with its parent."""
    policy = hook_policy(tmp_path, "libsubject.so:subject_add")
    command = [FIXEDTIME, "run", "--policy", policy, "--", CALLER, "forked_worker"]
    assert_padded(run(*gvisor, "do", *command), calls=0)
