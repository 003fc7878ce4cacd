# SPDX-License-Identifier: MIT
"""The released tests, built on the released uapi/ and library, pass on today's module."""

import re

import pytest

from harness import released
from harness.support import BUILD, ROOT, run

pytestmark = [pytest.mark.guest, pytest.mark.slow]

FOLDER = BUILD / "selftests/released"
PATIENCE = 3600


def build(name, *sources):
    old = released.source()
    run("make", "-s", "-C", ROOT, "build/kselftest/kselftest_harness.h", timeout=PATIENCE)
    libnl = run("pkg-config", "--cflags", "--libs", "libnl-genl-3.0").stdout.split()
    headers = ["-Iuapi", "-Ilib", "-Ilib/include", f"-I{BUILD}/kselftest", "-D_GNU_SOURCE"]
    # The old kind of rpath, which LD_LIBRARY_PATH does not override.
    rpath = f"-Wl,-z,now,--disable-new-dtags,-rpath,{old}/build/lib"
    library = [f"-L{old}/build/lib", rpath, "-lfixedtime"]
    FOLDER.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-O1", "-w", *headers, *sources, "lib/admin/admin.c", *library, *libnl]
    run(*command, "-o", FOLDER / name, cwd=old, timeout=PATIENCE)
    return FOLDER / name


def in_guest(options, *command):
    output = run(ROOT / "scripts/vm", *options, "--", *command, timeout=PATIENCE).stdout
    print(output)
    return output


@pytest.mark.parametrize(
    ("options", "suites"),
    [([], ["ioctl", "exclusive", "guard"]), (["--icount"], ["taint", "hold", "netlink"])],
    ids=["requests", "time"],
)
def test_released_kselftests_pass(options, suites):
    programs = [
        build(name, f"selftests/kernel/{name}_test.c", "selftests/kernel/support.c")
        for name in suites
    ]
    rig = run(ROOT / "selftests/kernel/prepare", "rig", "6.12", timeout=PATIENCE).stdout.strip()
    output = in_guest(["--memory", 256, *options], "selftests/kernel/run", rig, *programs)
    assert len(re.findall(r"^# PASSED: ", output, re.MULTILINE)) == len(suites)


def test_released_programs_get_their_colours():
    programs = [
        build(name, f"selftests/colour/{name}.c", "selftests/colour/pages.c")
        for name in ("regions", "process")
    ]
    script = 'for suite; do for test in $($suite); do $suite "$test"; echo "$test"; done; done'
    options = ["--memory", 256, "--param", "reserve_colours=4"]
    output = in_guest(options, "sh", "-ec", script, "sh", *programs)
    tests = [name for program in programs for name in run(program).stdout.split()]
    assert tests and output.split() == tests
