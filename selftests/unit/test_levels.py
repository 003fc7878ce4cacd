# SPDX-License-Identifier: MIT
"""The library, "doctor" and "status" with the module, in one guest."""

import json

import pytest

from harness.support import ROOT, run

pytestmark = pytest.mark.guest

SCRIPT = r"""
set -e
for name in $(build/selftests/unit-levels); do
    build/selftests/unit-levels $name >&2 || { echo "failed: $name" >&2; exit 1; }
done
printf '[a]\nbudget = 1ms\ncleanse = eager\n[long]\nbudget = 1000s\n' > /tmp/policy.ini
mkfifo /tmp/in /tmp/out
FIXEDTIME_POLICY=/tmp/policy.ini build/selftests/unit-caller < /tmp/in > /tmp/out &
exec 3> /tmp/in 4< /tmp/out
echo '['
fixedtime status --json; echo ,
echo 'a 25 0 0' >&3; read answer <&4
fixedtime status --json; echo ,
fixedtime doctor --json
echo ']'
"""
QUIET_CORE = "nohz_full=2 isolcpus=2"


def test_the_higher_levels_work_and_are_reported():
    options = ["--cpus", 3, "--append", QUIET_CORE, "--param", "reserve_colours=4"]
    command = [ROOT / "scripts/vm", *options, "--memory", 512, "--", "bash", "-c", SCRIPT]
    before, after, doctor = json.loads(run(*command, timeout=600).stdout)

    assert after["module"]["cleanses"] - before["module"]["cleanses"] >= 25
    (process,) = after["processes"]
    assert (process["level"], process["intervals"][0]["calls"]) == ("isolation", 25)
    assert [w for w in process["warnings"] if "[long] is unprotected on a crash" in w]
    assert doctor["level"] == "exclusive"
