# SPDX-License-Identifier: MIT
"""Runs the kselftests and the administration commands in guests, and builds through DKMS."""

import errno
import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from fixedtime import native
from harness.support import ROOT, fixedtime, run

VM = ROOT / "scripts/vm"
PREPARE = ROOT / "selftests/kernel/prepare"
STABLE = ["6.1", "6.12"]
SLOW = {
    name: pytest.param(name, marks=pytest.mark.slow) for name in ["6.1", "newest", "rt", "debug"]
}
# Long enough to build the debug kernel first.
PATIENCE = 7200


def kselftests(kernel, suites, *options, **knobs):
    run("make", "-s", "-C", ROOT, "kselftests", timeout=PATIENCE)
    rig = run(PREPARE, "rig", kernel, timeout=PATIENCE).stdout.strip()
    command = ["env", *(f"{k}={v}" for k, v in knobs.items()), "selftests/kernel/run", rig, *suites]
    output = run(VM, "--kernel", kernel, *options, "--", *command, timeout=PATIENCE).stdout
    print(output)
    totals = re.findall(r"^# Totals: pass:[1-9]\d* fail:0 xfail:0 xpass:0 skip:0 ", output, re.M)
    assert len(totals) == len(suites)


@pytest.mark.guest
@pytest.mark.parametrize("kernel", ["6.12", *SLOW.values()])
def test_ioctls_counters_and_guards_hold_on_two_cpus(kernel):
    suites = ["ioctl", "exclusive", "account", "guard", "load", "stress", "random"]
    kselftests(kernel, suites, STRESS_RELOADS=2, STRESS_SECONDS=1, RANDOM_SECONDS=0)


@pytest.mark.guest
@pytest.mark.parametrize("kernel", [*STABLE, SLOW["newest"], SLOW["rt"], SLOW["debug"]])
def test_deadlines_cleanses_and_holds_keep_exact_time(kernel):
    # Kmemleak's stack traces would take longer than the holds.
    options = ["--icount", "--append", "kmemleak=off", "--timeout", 3600]
    kselftests(kernel, ["deadline", "taint", "hold", "netlink"], *options)


@pytest.mark.guest
@pytest.mark.slow
def test_failed_allocations_are_survived():
    kselftests("debug", ["fault", "kmemleak"], "--one-thread", "--timeout", 3600)


@pytest.mark.guest
@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["6.12", "debug"])
def test_stress_leaves_no_warning_and_no_leak(kernel):
    suites = ["stress", "kmemleak"] if kernel == "debug" else ["stress"]
    kselftests(kernel, suites, "--one-thread", "--timeout", PATIENCE)


@pytest.mark.guest
@pytest.mark.slow
def test_ten_minutes_of_random_requests_harm_nothing():
    kselftests("debug", ["random", "kmemleak"], "--timeout", PATIENCE, RANDOM_COLOURS=4)


@pytest.mark.parametrize("kernel", ["6.12", SLOW["6.1"]])
def test_dkms_builds_the_module(kernel, tmp_path):
    release, headers = run(PREPARE, "headers", kernel, timeout=PATIENCE).stdout.split(maxsplit=1)
    version = (ROOT / "VERSION").read_text().strip()
    source, tree = tmp_path / f"src/fixedtime-{version}", tmp_path / "dkms"
    for folder in "module", "uapi":
        shutil.copytree(ROOT / folder, source / folder)
    for file in "dkms.conf", "VERSION":
        shutil.copy(ROOT / file, source)
    tree.mkdir()

    # DKMS insists on root, and would make a signing key in the system's tree.
    private = 'mount --bind "$0" /var/lib/dkms && PATH=$PATH:/usr/sbin exec "$@"'
    result = run(
        *("unshare", "-rm", "sh", "-c", private, tree, "dkms", "build", f"fixedtime/{version}"),
        *("-k", release, "--kernelsourcedir", headers.strip(), "--sourcetree", source.parent),
        status=None,
        timeout=900,
    )

    log = "".join(path.read_text() for path in tree.rglob("make.log"))
    assert result.returncode == 0, result.stdout + result.stderr + log
    assert "warning" not in log
    (module,) = tree.glob(f"fixedtime/{version}/{release}/*/module/fixedtime.ko*")
    facts = run("/usr/sbin/modinfo", module).stdout
    assert re.search(rf"^vermagic: +{re.escape(release)} ", facts, re.M)
    assert re.search(rf"^version: +{re.escape(version)}$", facts, re.M)


def test_dkms_skips_kernels_that_were_not_tested():
    script = '. ./dkms.conf; echo "$PACKAGE_VERSION" "$BUILD_EXCLUSIVE_KERNEL"'
    version, pattern = run("bash", "-c", script, cwd=ROOT).stdout.split()
    assert version == (ROOT / "VERSION").read_text().strip()
    for release in "6.1.0-59-amd64", "6.12.122+deb12-amd64", "7.3.4+deb13-amd64":
        assert re.search(pattern, release)
    for release in "5.10.0-33-amd64", "6.10.3", "7.4.1+deb14-amd64", "7.30.0", "16.1.0":
        assert not re.search(pattern, release)


ADMINISTER = r"""
printf '[powm]\nhook = libgmp.so.10:__gmpz_powm\nbudget = 1us\n' >/tmp/short.ini
fixedtime events --json --count 1 --seconds 200 >/tmp/event 2>/tmp/said &
fixedtime settings --json cleanse_share=40
fixedtime settings max_descriptors=9 cleanse_share=0 2>&1
cat /sys/module/fixedtime/parameters/max_descriptors
setpriv --reuid alice fixedtime settings 2>&1
until [ -s /tmp/said ]; do sleep 0.1; done
fixedtime run --policy /tmp/short.ini -- build/examples/powm 2 >/dev/null 2>&1
wait
cat /tmp/event
"""


@pytest.mark.guest
def test_an_administrator_changes_settings_and_hears_of_overtimes():
    run("make", "-s", "-C", ROOT, "kselftests", timeout=PATIENCE)
    result = run(VM, "--param", "spin_cap_us=7", "--", "sh", "-c", ADMINISTER, timeout=PATIENCE)
    settings, refusal, untouched, denial, event = result.stdout.splitlines()
    assert json.loads(settings)["cleanse_share"]["value"] == 40
    assert json.loads(settings)["spin_cap_us"]["value"] == 7
    assert 'cleanse_share cannot be "0"' in refusal and "from 1 to 100" in refusal
    assert untouched == "4096"
    assert "run this as root" in denial
    assert json.loads(event)["kind"] in ("overtime", "violation")
    assert json.loads(event)["interval"] == "powm"


def test_without_the_module_settings_names_the_mend():
    if Path("/sys/module/fixedtime").exists():
        pytest.skip("the module is loaded on this machine")
    assert "modprobe fixedtime" in fixedtime("settings", status=2).stderr


OUT_OF_DESCRIPTORS = """
import ctypes, resource, sys
admin = ctypes.CDLL(sys.argv[1])
resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
print(admin.ft_admin_open(ctypes.byref(ctypes.c_void_p())))
"""


def test_a_failed_system_call_keeps_its_errno_through_libnl():
    library = native.library_path("libfixedtime-admin.so.0")
    assert int(run(sys.executable, "-c", OUT_OF_DESCRIPTORS, library).stdout) == -errno.EMFILE
