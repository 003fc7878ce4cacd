# SPDX-License-Identifier: MIT
"""A released version's drop-in protects once it is migrated, and never fails in silence before."""

import json
import os
import re
import shlex
import signal
import sys

import pytest

from bindings.programs import JAVA, SUBJECTS
from fixedtime.commands import enable
from fixedtime.service import dropin, sandbox, systemd, upgrade
from harness import released
from harness.hooking import BUDGET_NS, CALLER, HOOKS, assert_padded, hook_policy
from harness.services import LOADER_CALLS
from harness.support import BUILD, FIXEDTIME, run

# Prints what the released "enable" would write. Its Java parts are not built, so they are named.
WRITER = """
import json, pathlib, sys
from fixedtime import native
from fixedtime.commands import enable

prefix, policy, shown = pathlib.Path(sys.argv[1]), pathlib.Path(sys.argv[2]), sys.argv[3]
sys.argv[0] = str(prefix / "bin/fixedtime")
runtimes = enable.launch.runtimes
runtimes.check_java = lambda *arguments: None
runtimes.jar_path = lambda name: prefix / "share/java" / name
native.library_path = lambda name: prefix / "lib" / name
unit = enable.Service({key: [value] for key, value in json.loads(shown).items()})
sys.stdout.write(enable.prepare(unit, policy, None).decode())
"""
TIMED_PYTHON = """import shlex, time
start = time.monotonic_ns(); shlex.join([]); print("static", 0, time.monotonic_ns() - start)"""
PYTHON = [sys.executable, "-c", TIMED_PYTHON]
VAULT = [*JAVA, "-XX:TieredStopAtLevel=1", "-cp", SUBJECTS, "Vault"]
AS_ROOT = [] if os.geteuid() == 0 else ["unshare", "-r"]
# Gives a command the cgroup and the /etc/systemd/system that it would have as app.service.
AS_THE_UNIT = """echo 0::/system.slice/app.service >"$0/cgroup"
    mount --bind "$0/cgroup" /proc/$$/cgroup; mount --bind "$0" /etc/systemd/system; exec "$@" """


@pytest.fixture
def path(tmp_path, monkeypatch):
    """Of the drop-in, which is never among the machine's own."""
    if run("unshare", "-rm", "test", "-d", "/etc/systemd/system", status=None).returncode:
        pytest.skip("this machine allows no mount namespace, or has no /etc/systemd/system")
    monkeypatch.setattr(dropin, "UNITS", tmp_path)
    monkeypatch.setattr(dropin, "program", lambda: str(FIXEDTIME))
    monkeypatch.setattr(systemd, "is_running", lambda: False)
    (tmp_path / "app.service.d").mkdir()
    return tmp_path / "app.service.d" / dropin.NAME


def write_released(path, commit, policy, program, **properties):
    """As if that version had lain where this one does."""
    old = released.prefix(commit)
    shown = {"Id": "app.service", "LoadState": "loaded", "DevicePolicy": "auto", **properties}
    shown["ExecStart"] = f"{{ path={program} ; argv[]={program} ; ignore_errors=no ; }}"
    env = {"PYTHONPATH": old / "lib/fixedtime/python"}
    text = run(sys.executable, "-c", WRITER, old, policy, json.dumps(shown), env=env).stdout
    path.write_text(text.replace(str(old), str(BUILD)))


def words(path, key):
    lines = re.findall(f"^{key}=(.*)", path.read_text(), re.MULTILINE)
    return [word for line in lines for word in shlex.split(line)]


def migrate(path):
    assert enable.upgrade_all() == 0 and not upgrade.outdated()


@pytest.mark.parametrize(
    ("commit", "hooks", "command"),
    [
        (released.FIRST, ["python:shlex:join"], PYTHON),
        (released.FIRST, ["python:shlex:join", "libc.so.6:getpass"], PYTHON),
        (released.FIRST, ["java:Vault#check"], VAULT),
        (released.SECOND, ["python:shlex:join"], PYTHON),
    ],
)
def test_a_runtimes_hooks_stop_the_unit_or_pad(path, tmp_path, commit, hooks, command):
    write_released(path, commit, hook_policy(tmp_path, *hooks), command[0])
    if commit == released.FIRST:
        check = [word.lstrip("+") for word in words(path, "ExecStartPre")]
        for each in check, command:
            result = run(*AS_ROOT, "env", *words(path, "Environment"), *each, status=None)
            assert result.returncode and upgrade.MEND in result.stderr
            assert "static" not in result.stdout
    migrate(path)
    env = "env", *words(path, "Environment")
    assert "prestart" in words(path, "ExecStartPre")
    run(*env, *words(path, "ExecStartPre")[:5], *command)
    assert int(re.search(r"^static \S+ (\d+)", run(*env, *command).stdout, re.M)[1]) >= BUDGET_NS


@pytest.mark.parametrize("commit", released.COMMITS)
def test_a_filter_that_would_kill_stops_the_start_and_names_the_mend(path, tmp_path, commit):
    def start(*also_allowed):
        calls = [*LOADER_CALLS.split(), *words(path, "SystemCallFilter"), *also_allowed]
        # The filter's own program must not load the helper, so env comes under the filter.
        confined = [HOOKS / "confined", ",".join(calls), "/usr/bin/env", "INVOCATION_ID=1"]
        unit = ["unshare", "-rm", "sh", "-ec", AS_THE_UNIT, tmp_path, *confined]
        command = [*words(path, "Environment"), CALLER, "add"]
        return run(*unit, *command, env={"LC_ALL": "C"}, status=None)

    policy = hook_policy(tmp_path, "libsubject.so:subject_add")
    write_released(path, commit, policy, CALLER, SystemCallFilter="read")
    killed, spared = start(), start(*sandbox.SYSTEM_CALLS.split())
    assert killed.returncode == -signal.SIGSYS and not killed.stdout
    assert upgrade.MEND in killed.stderr and upgrade.MEND in spared.stderr
    assert_padded(spared)
    migrate(path)
    assert_padded(migrated := start())
    assert upgrade.MEND not in migrated.stderr
