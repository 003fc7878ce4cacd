# SPDX-License-Identifier: MIT
"""The check before a service's start: what it notices, and as whom it runs the service's files."""

import array
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from fixedtime import launch
from fixedtime.commands import enable
from fixedtime.service import dropin, sandbox
from fixedtime.service.sandbox import Room
from harness.hooking import HOOKS
from harness.services import service
from harness.support import BUILD, FIXEDTIME, ROOT, run, write_policy

NOBODY = 65534
GETPASS = "[a]\nhook = libc.so.6:getpass\nbudget = 1ms\n"
# Of the calls that systemd allows whatever the filter says, those that the check makes.
ALWAYS_ALLOWED = """arch_prctl brk execve exit_group getegid getgid getpid getppid getresuid gettid
    getuid mmap mprotect munmap rseq rt_sigreturn set_robust_list
    set_tid_address sched_getaffinity"""

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")


def prestart(policy, *command, change=None, prefix=(), program=FIXEDTIME, **options):
    env = launch.variables(policy, {"PATH": os.defpath})
    for name, value in env.items():
        value = value.replace(str(ROOT / "scripts"), str(BUILD / "lib/fixedtime/python"))
        env[name] = value.replace(str(BUILD), str(program.parents[1]))
    words = [f"{name}={value}" for name, value in (env | (change or {})).items() if value]
    check = [program, "prestart", "--policy", policy, "--", *command]
    return run(*prefix, "/usr/bin/env", "-i", *words, *check, **options)


@pytest.fixture(scope="module")
def public():
    """A folder that any user can read, with an installation in it."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        for part in ("bin", "lib"):
            shutil.copytree(BUILD / part, Path(name, part), symlinks=True)
        yield Path(name)


@pytest.fixture
def notes(public):
    """Returns the users that have run the files built by `noting`."""
    (public / "notes").write_bytes(b"")
    (public / "notes").chmod(0o666)
    return lambda: set(array.array("q", (public / "notes").read_bytes()))


def noting(public, name):
    source = ROOT / "selftests/apps/notes_its_user.c"
    define = f'-DNOTES="{public}/notes"'
    run("cc", "-Wl,-z,now", define, source, "-o", public / name)
    return public / name


def noting_python(public):
    run(sys.executable, "-m", "venv", "--without-pip", public / "venv")
    note = f"open('{public}/notes', 'ab').write(os.geteuid().to_bytes(8, 'little'))"
    next(public.glob("venv/lib/*/site-packages")).joinpath("note.pth").write_text(
        f"import os; {note}"
    )
    return public / "venv/bin/python"


def owned_by_a_service(public, kind):
    """A hook, and a command, either of which leads a dry run into the service's files."""
    if kind == "program":
        return "libc.so.6:getpass", [noting(public, "program")]
    if kind == "child":
        return f"{noting(public, 'child')}:check", ["/bin/cat"]
    return "python:shlex:join", [noting_python(public), "-c", "pass"]


@pytest.mark.parametrize("kind", ["program", "child", "interpreter"])
def test_enable_executes_none_of_a_services_files_and_root_never_does(public, notes, kind):
    hook, command = owned_by_a_service(public, kind)
    policy = write_policy(public, f"[a]\nhook = {hook}\nbudget = 1ms\n")
    text = enable.prepare(service(*command, User="nobody"), policy, None).decode()
    assert notes() == set()
    assert re.search(r'^ExecStartPre="/.*" "prestart" ', text, re.MULTILINE)

    check = {"program": public / "bin/fixedtime"}
    if os.geteuid() == 0:
        prestart(policy, *command, **check)
        assert notes() <= {NOBODY}
        check |= {"user": NOBODY, "group": NOBODY}
    prestart(policy, *command, **check)
    assert notes() == {os.geteuid() or NOBODY}  # the control: a dry run does leave a note


@needs_root
def test_a_root_service_has_its_hooks_tried_unless_its_files_are_private(public):
    policy = write_policy(public, GETPASS.replace("libc.so.6", "libgone.so.1"))
    check = {"program": public / "bin/fixedtime"}
    assert "libgone.so.1" in prestart(policy, "/bin/cat", status=2, **check).stderr
    policy.chmod(0o600)
    assert "nobody has no access" in prestart(policy, "/bin/cat", **check).stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("LD_PRELOAD", "libm.so.6"),
        ("LD_PRELOAD", None),
        ("LD_PRELOAD", "/nowhere/libfixedtime-preload.so"),
        ("FIXEDTIME_POLICY", "other"),
    ],
)
def test_a_variable_that_the_unit_has_changed_since_stops_the_start(tmp_path, name, value):
    policy = write_policy(tmp_path, GETPASS)
    if value == "other":
        value = write_policy(tmp_path, GETPASS, "other.ini")
    result = prestart(policy, "/bin/cat", change={name: value}, status=2)
    assert f"its unit changes {name}" in result.stderr


def test_a_preload_may_be_added_beside_the_helper(tmp_path):
    both = f"{BUILD / 'lib' / launch.HELPER} libm.so.6"
    prestart(write_policy(tmp_path, GETPASS), "/bin/cat", change={"LD_PRELOAD": both})


def test_the_check_runs_under_the_tightest_filter_that_is_given_it(public):
    calls = [sandbox.CHECK_CALLS, sandbox.LEAVING_ROOT_CALLS]
    assert sandbox.room_for_check(service(SystemCallFilter=" ".join(calls))) == Room.FULL
    allowed = ",".join(" ".join([*calls, sandbox.SYSTEM_CALLS, ALWAYS_ALLOWED]).split())
    check = {"program": public / "bin/fixedtime", "prefix": [HOOKS / "confined", allowed]}
    assert prestart(write_policy(public, GETPASS), "/bin/cat", **check).stderr == ""


@pytest.mark.parametrize(
    ("settings", "room"),
    [
        ({"SystemCallFilter": "~mount reboot"}, Room.FULL),
        ({"SystemCallFilter": "~setuid", "User": "app"}, Room.FULL),
        ({"SystemCallFilter": "~setuid:EPERM"}, Room.LIGHT),
        ({"SystemCallFilter": "read write"}, Room.LIGHT),
        ({"TasksMax": "1"}, Room.LIGHT),
        ({"ExecStartEx": "{ path=/a ; argv[]=/a ; flags=no-setuid ; pid=0 }"}, Room.LIGHT),
        ({"PermissionsStartOnly": "true", "User": "app"}, Room.NONE),
        ({"NoExecPaths": "/"}, Room.NONE),
    ],
)
def test_a_unit_gets_the_check_that_it_can_run_with_no_more_privilege(tmp_path, settings, room):
    unit = service(**settings)
    assert sandbox.room_for_check(unit) == room
    text = enable.prepare(unit, write_policy(tmp_path, GETPASS), None).decode()
    marks = {Room.FULL: "prestart", Room.LIGHT: "/usr/bin/expr", Room.NONE: dropin.NO_CHECK}
    assert [each for each, mark in marks.items() if mark in text] == [room]
