# SPDX-License-Identifier: MIT
"""Ways of the L3, on a stand-in for /sys/fs/resctrl. No test here has met the real one."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest

from fixedtime.doctor import resctrl
from fixedtime.doctor.partition import Timings, judge_ways
from fixedtime.errors import UserError
from fixedtime.system import machine
from harness.support import FIXEDTIME, ROOT, run

# The default group's schemata, and by resource its cbm_mask, min_cbm_bits and shareable_bits.
INTEL = "    L3:0=7ff;1=7ff\n    MB:0=100;1=100\n", {"L3": ("7ff", 1, "600")}
AMD = "L3:0=ffff;8=ffff\nMB:0=2048;8=2048\nSMBA:0=2048;8=2048\n", {"L3": ("ffff", 0, "0")}
SPLIT = (
    "L3CODE:0=fffff\nL3DATA:0=fffff\n    L2:0=ff;1=ff\n",
    {"L3CODE": ("fffff", 4, "c0000"), "L3DATA": ("fffff", 4, "c0000"), "L2": ("ff", 1, "0")},
)
UID = 1


def lay_out(root, schemata, resources):
    for resource, values in resources.items():
        (root / "info" / resource).mkdir(parents=True)
        for name, value in zip(("cbm_mask", "min_cbm_bits", "shareable_bits"), values, strict=True):
            (root / "info" / resource / name).write_text(f"{value}\n")
    (root / "schemata").write_text(schemata)


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """As the kernel does, it removes a group with its files, and refuses an exclusive overlap."""
    write_text = Path.write_text

    def write(path, text):
        if path.name == "mode":
            own = resctrl._read(path.parent)
            for other in {each.parent for each in tmp_path.rglob("schemata")} - {path.parent}:
                for resource, masks in resctrl._read(other).items():
                    if any(mask & own[resource][cache] for cache, mask in masks.items()):
                        write_text(tmp_path / "info/last_cmd_status", "Schemata overlaps\n")
                        raise OSError(22, "Invalid argument")
        return write_text(path, text)

    monkeypatch.setattr(resctrl, "ROOT", tmp_path)
    monkeypatch.setattr(Path, "write_text", write)
    monkeypatch.setattr(Path, "rmdir", lambda path: shutil.rmtree(path))
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(os, "chown", lambda path, uid, _: write_text(path, f"owner {uid}"))
    return tmp_path


@pytest.mark.parametrize(
    ("cpu", "own", "rest"),
    [
        (INTEL, "L3:0=3;1=3\n", "L3:0=7fc;1=7fc\n"),
        (AMD, "L3:0=3;8=3\n", "L3:0=fffc;8=fffc\n"),
        (
            SPLIT,
            "L3CODE:0=f\nL3DATA:0=f\nL2:0=3;1=3\n",
            "L3CODE:0=ffff0\nL3DATA:0=ffff0\nL2:0=fc;1=fc\n",
        ),
    ],
)
def test_a_user_gets_ways_that_the_default_group_gives_up_once(tree, cpu, own, rest):
    lay_out(tree, *cpu)
    for _ in range(2):
        resctrl.set_up(str(UID))
        files = {path.name: path.read_text() for path in resctrl.group_of(UID).iterdir()}
        assert files == {"schemata": own, "mode": "exclusive\n", "tasks": f"owner {UID}"}
        assert (tree / "schemata").read_text() == rest


def test_users_get_different_ways_until_none_are_to_spare(tree):
    lay_out(tree, *INTEL)
    for uid, mask in enumerate(["3", "c", "30", "c0"]):
        resctrl.set_up(str(uid))
        assert (resctrl.group_of(uid) / "schemata").read_text() == f"L3:0={mask};1={mask}\n"
    with pytest.raises(UserError, match="no 2 ways to spare"):
        resctrl.set_up("4")


def test_a_refusal_by_the_kernel_is_reported_and_undone(tree):
    lay_out(tree, *INTEL)
    (tree / "other").mkdir()
    (tree / "other/schemata").write_text("L3:0=1;1=1\n")
    with pytest.raises(UserError, match="Schemata overlaps; nothing was changed"):
        resctrl.set_up(str(UID))
    assert (tree / "schemata").read_text() == "L3:0=7ff;1=7ff\n"
    assert not resctrl.group_of(UID).exists()


@pytest.mark.parametrize(
    ("user", "message"), [("no such user", "there is no user"), ("0", "cannot divide the L3")]
)
def test_a_request_that_cannot_be_met_says_why(tree, user, message):
    lay_out(tree, "L2:0=ff\n", {"L2": ("ff", 1, "0")})
    with pytest.raises(UserError, match=message):
        resctrl.set_up(user)


@pytest.mark.usefixtures("tree")
@pytest.mark.parametrize("flags", ["fpu cat_l3 cdp_l3", "fpu cat_l2"])
def test_doctor_offers_ways_only_where_the_cpu_has_them(flags, monkeypatch):
    monkeypatch.setattr(machine, "read", lambda path: f"flags : {flags}")
    mends = [check.mend for check in resctrl.run_all()]
    assert mends == [("fixedtime doctor --partition 0",)] * ("cat_l3" in flags)


def with_roots_group(folder, mode):
    """Returns the group's list of tasks."""
    group = folder / "resctrl/fixedtime-0"
    group.mkdir(parents=True)
    lay_out(group.parent, *INTEL)
    for name, text in {"schemata": "L3:0=3;1=3\n", "mode": f"{mode}\n", "tasks": ""}.items():
        (group / name).write_text(text)
    return group / "tasks"


def over_sys_fs(folder, *arguments):
    script = 'mount --bind "$0" /sys/fs && exec "$@"'
    command = ["unshare", "-rm", "sh", "-c", script, folder, FIXEDTIME, *arguments, "--json"]
    return json.loads(run(*command, status=None).stdout)


def test_the_library_refuses_a_group_that_shares_its_ways(tmp_path):
    tasks = with_roots_group(tmp_path, "shareable")
    checks = {check["name"]: check for check in over_sys_fs(tmp_path, "doctor")["checks"]}
    assert checks["cache allocation"]["detail"] == "this user has no ways of the L3 to itself"
    assert not checks["L3 isolation"]["ok"] and not tasks.read_text()


def test_ways_pass_only_if_the_outsider_could_evict_before():
    evicted, kept = Timings(10, 100, 90, 90), Timings(10, 100, 90, 12)
    assert judge_ways(evicted, kept).outcome == "partitioned"
    assert judge_ways(evicted, evicted).outcome == "shared"
    assert judge_ways(kept, kept).outcome == "inconclusive"


def test_selftest_joins_the_ways_that_it_judges(tmp_path):
    tasks = with_roots_group(tmp_path, "exclusive")
    record = over_sys_fs(tmp_path, "selftest", "--channel", "l3", "--record", tmp_path / "record")
    (channel,) = record["channels"]
    print(channel)
    if channel["result"] == "not available" or "no other CPU" in channel["detail"]:
        pytest.skip(channel["detail"])
    assert (channel["protection"], tasks.read_text()) == ("cache allocation", "0\n")


@pytest.mark.guest
@pytest.mark.slow
def test_ways_take_the_place_of_colours_at_exclusive(tmp_path):
    with_roots_group(tmp_path, "exclusive")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    create = "\n".join(
        f"printf %s {shlex.quote(path.read_text())} | "
        f"install -D /dev/stdin /sys/fs/{path.relative_to(tmp_path)}"
        for path in files
    )
    script = f"""
        printf '[a]\\nbudget = 1ms\\nrequire = exclusive\\n' > /tmp/policy.ini
        call() {{
            echo 'a 1 0 0' | FIXEDTIME_POLICY=/tmp/policy.ini build/selftests/unit-caller >&2
        }}
        call || echo refused
        mount -t tmpfs none /sys/fs
        {create}
        call && cat /sys/fs/resctrl/fixedtime-0/tasks
        fixedtime doctor | head -n 1 | cut -d ' ' -f 2
        mount -o remount,ro /sys/fs
        call || echo refused
    """
    result = run(ROOT / "scripts/vm", "--", "bash", "-c", script, timeout=600)
    assert result.stdout.split() == ["refused", "0", "exclusive", "refused"], result.stderr
    assert "no cache colour is reserved" in result.stderr and "ReadWritePaths" in result.stderr
