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
    suites = ["ioctl", "exclusive", "account", "guard", "domain", "load", "stress", "random"]
    kselftests(kernel, suites, STRESS_RELOADS=2, STRESS_SECONDS=1, RANDOM_SECONDS=0)


@pytest.mark.guest
@pytest.mark.parametrize("kernel", [*STABLE, SLOW["newest"], SLOW["rt"], SLOW["debug"]])
def test_deadlines_cleanses_and_holds_keep_exact_time(kernel):
    # Kmemleak's stack traces would take longer than the holds.
    options = ["--icount", "--append", "kmemleak=off", "--timeout", 3600]
    # The timer that throttles real-time tasks would now and then land on a deadline.
    options += ["--append", "sysctl.kernel.sched_rt_runtime_us=-1"]
    suites = ["deadline", "taint", "hold", "netlink", *([] if kernel == "rt" else ["loan"])]
    kselftests(kernel, suites, *options, "--memory", 384 if kernel == "debug" else 256)


@pytest.mark.guest
@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["6.1", "newest", "rt"])
def test_smt_siblings_share_their_taint(kernel):
    """On 6.12 this suite shares the administrator's guest."""
    kselftests(kernel, ["smt"], "--smt")


@pytest.mark.guest
@pytest.mark.slow
def test_an_untested_series_has_all_but_colouring():
    suites = ["ioctl", "exclusive", "account", "guard", "domain", "load"]
    kselftests("untested", suites, UNTESTED_SERIES=1)


@pytest.mark.guest
@pytest.mark.slow
def test_ten_minutes_of_reserving_beside_busy_processes_give_no_report():
    # Kmemleak and each further page slow a reservation down, and find no race.
    options = ["--memory", 192, "--append", "kmemleak=off", "--timeout", PATIENCE]
    kselftests("debug", ["reserve"], *options)


@pytest.mark.guest
@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("fio"), reason="needs Debian's fio, which is large")
@pytest.mark.parametrize("kernel", ["newest", "debug"])
def test_a_hundred_reservations_beside_fio_lose_no_byte_of_a_file(kernel):
    # fio maps more memory than the guest has, and uses little of it.
    options = ["--append", "kmemleak=off sysctl.vm.overcommit_memory=1", "--timeout", PATIENCE]
    if kernel == "debug":
        # On two emulated CPUs, with more memory and larger files, each would take minutes.
        options += ["--icount", "--memory", 184, "--disk", 32]
        kselftests(kernel, ["writers"], *options, FILE_KIB=2048, ROUND_SECONDS=64)
    else:
        kselftests(kernel, ["writers"], *options, "--memory", 256, "--disk", 64)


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


def dkms_build(kernel, tmp_path, broken=None):
    """Gives the build's log and the module's facts. The file `broken` will not compile."""
    release, headers = run(PREPARE, "headers", kernel, timeout=PATIENCE).stdout.split(maxsplit=1)
    version = (ROOT / "VERSION").read_text().strip()
    source, tree = tmp_path / f"src/fixedtime-{version}", tmp_path / "dkms"
    for folder in "module", "uapi":
        shutil.copytree(ROOT / folder, source / folder)
    for file in "dkms.conf", "VERSION":
        shutil.copy(ROOT / file, source)
    if broken:
        (source / "module" / broken).write_text("#error the kernel has changed\n")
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
    (module,) = tree.glob(f"fixedtime/{version}/{release}/*/module/fixedtime.ko*")
    facts = run("/usr/sbin/modinfo", module).stdout
    assert re.search(rf"^vermagic: +{re.escape(release)} ", facts, re.M)
    assert re.search(rf"^version: +{re.escape(version)}$", facts, re.M)
    return log, facts


@pytest.mark.parametrize("kernel", ["6.12", SLOW["6.1"]])
def test_dkms_builds_the_module(kernel, tmp_path):
    log, facts = dkms_build(kernel, tmp_path)
    assert "warning" not in log and "reserve_colours" in facts


@pytest.mark.parametrize(
    ("broken", "left"),
    [
        ("account.c", "does not compile"),
        pytest.param("colour/audit.c", "hold_cap_us", marks=pytest.mark.slow),
    ],
)
def test_a_kernel_that_has_changed_does_not_fail_dkms(broken, left, tmp_path):
    _, facts = dkms_build("6.12", tmp_path, broken)
    assert left in facts and "reserve_colours" not in facts


def test_each_try_of_dkms_gets_the_kernels_toolchain(tmp_path):
    """DKMS appends the toolchain to the command. This stand-in kernel builds only the stub."""
    kernel = "modules:\n\t@echo try $(FT_BUILD) $(LLVM) $(M); test '$(FT_BUILD)' = stub\n"
    (tmp_path / "Makefile").write_text(kernel)
    script = '. ./dkms.conf; eval "${MAKE[0]} LLVM=1"'
    output = run("bash", "-c", script, cwd=ROOT, env={"kernel_source_dir": tmp_path}).stdout
    tries = [line.split()[1:] for line in output.splitlines() if line.startswith("try ")]
    assert tries == [[*build, "1", f"{ROOT}/module"] for build in ([], ["core"], ["stub"])]


def test_dkms_builds_for_every_kernel_from_6_1():
    script = '. ./dkms.conf; echo "$PACKAGE_VERSION" "$BUILD_EXCLUSIVE_KERNEL"'
    version, pattern = run("bash", "-c", script, cwd=ROOT).stdout.split()
    assert version == (ROOT / "VERSION").read_text().strip()
    for release in "6.1.0-59-amd64", "6.8.0-45-generic", "6.12.122+deb12-amd64", "7.0.1", "10.2":
        assert re.search(pattern, release)
    for release in "5.10.0-33-amd64", "6.0.12", "4.19.0", "2.6.32":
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
build/selftests/kernel/smt_test >&2
"""


@pytest.mark.guest
def test_an_administrator_changes_settings_and_hears_of_overtimes():
    run("make", "-s", "-C", ROOT, "kselftests", timeout=PATIENCE)
    options = ["--smt", "--param", "spin_cap_us=7"]
    result = run(VM, *options, "--", "sh", "-c", ADMINISTER, timeout=PATIENCE)
    assert "# Totals: pass:2 fail:0" in result.stderr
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
