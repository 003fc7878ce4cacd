# SPDX-License-Identifier: MIT
"""Page colouring in guests: the C tests, nginx, and the command as an administrator uses it."""

import json
import re
from pathlib import Path

import pytest

from harness import servers
from harness.support import PROGRAMS, ROOT, fixedtime, run

SLOW = pytest.mark.slow
KERNELS = ["6.12", *(pytest.param(k, marks=SLOW) for k in ["6.1", "newest", "debug"])]
# Long enough to build the debug kernel first.
PATIENCE = 7200


def in_guest(script, *options):
    run("make", "-s", "-C", ROOT, "colour-tests", "kselftests", timeout=PATIENCE)
    command = [ROOT / "scripts/vm", *options, "--timeout", PATIENCE, "--", "bash", "-ec", script]
    output = run(*command, timeout=PATIENCE).stdout
    print(output)
    return output


def small_guest(kernel):
    """Filling memory is slow under emulation, but in less the pool can run out."""
    # The debug kernel lacks ACPI, which describes nodes and spare memory.
    rich = [] if kernel == "debug" else ["--numa", "--spare-memory", 128]
    options = ["--memory", 384, "--disk", 16, *rich, "--param", "reserve_colours=4"]
    return ["--kernel", kernel, *options]


@pytest.mark.guest
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("suites", ["process regions", pytest.param("owners system", marks=SLOW)])
def test_pages_stay_on_colour_and_off_everyone_else(kernel, suites):
    script = f"selftests/colour/run {suites}"
    kselftests = ["colour", "disk", *([] if kernel == "debug" else ["memory"])]
    if "process" in suites:
        rig = run(ROOT / "selftests/kernel/prepare", "rig", kernel, timeout=PATIENCE).stdout.strip()
        script += f"; selftests/kernel/run {rig} {' '.join(kselftests)}"
    output = in_guest(script, *small_guest(kernel))
    if "process" in suites:
        assert len(re.findall(r"^# PASSED: ", output, re.MULTILINE)) == len(kselftests)
    programs = [PROGRAMS / f"colour-{suite}" for suite in suites.split()]
    tests = [name for program in programs for name in run(program).stdout.split()]
    assert tests and re.findall(r"^ok (\w+)$", output, re.MULTILINE) == tests


@pytest.mark.guest
@pytest.mark.slow
@pytest.mark.parametrize("kernel", KERNELS)
def test_nginx_workers_serve_tls_while_coloured(kernel):
    script = f"PYTHONPATH=selftests python3 selftests/colour/serve_tls.py {servers.nginx_root()}"
    options = ["--kernel", kernel, "--memory", 512, "--param", "reserve_colours=4"]
    report = json.loads(in_guest(script, *options))
    assert set(report["statuses"]) == {200} and len(report["workers"]) == 2
    for worker in report["workers"]:
        assert worker["pages"] > 1000 and worker["colours"] == [0, 1, 2, 3]


ADMINISTER = r"""
printf '[powm]\nhook = libgmp.so.10:__gmpz_powm\nbudget = 50ms\nrequire = exclusive\n' >/tmp/p.ini
fixedtime colours reserve 17 2>&1 || echo "status $?"
fixedtime colours reserve 4
fixedtime run --policy /tmp/p.ini -- build/examples/powm 2 >/dev/null
echo ---; fixedtime status --json
echo ---; fixedtime doctor --json
echo ---; fixedtime colours release
"""


@pytest.mark.guest
@pytest.mark.slow
@pytest.mark.parametrize("kernel", KERNELS)
def test_in_the_default_guest_reserving_and_requiring_exclusive_simply_work(kernel):
    said, status, doctor, released = in_guest(ADMINISTER, "--kernel", kernel).split("---\n")
    assert "give 1 to 16\nstatus 2" in said
    assert "MiB of memory" in said and "Huge pages" in said and "Go on?" not in said

    colours = json.loads(status)["module"]["colours"]
    assert (colours["total"], colours["reserved"]) == (32, [0, 1, 2, 3])
    held, outstanding = colours["pages_held"], colours["pages_outstanding"]
    # KASAN keeps an eighth of every colour from boot on.
    shadow = (held + outstanding) // 8 if kernel == "debug" else 0
    assert held > 4 * (outstanding - shadow) > 0
    assert (colours["pages_lent"], colours["owned"], colours["failures"]) == (0, [], 0)
    assert "shared mappings" in colours["not_covered"]

    # Emulation has no cache, so placement holds and isolation must not be claimed.
    checks = {check["name"]: check for check in json.loads(doctor)["checks"]}
    assert json.loads(doctor)["level"] == "exclusive" and checks["cache colours"]["ok"]
    assert not checks["L3 isolation"]["ok"] and "not claimed" in checks["L3 isolation"]["detail"]
    assert "Released 4 colours" in released


def test_without_the_module_the_command_names_the_mend():
    if Path("/sys/module/fixedtime").exists():
        pytest.skip("the module is loaded on this machine")
    assert "modprobe fixedtime" in fixedtime("colours", "reserve", 4, status=2).stderr
