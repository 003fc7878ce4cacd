# SPDX-License-Identifier: MIT
"""`fixedtime enable` and `disable`, which one guest boot tries against real systemd."""

import re

import pytest

from fixedtime import policy
from fixedtime.errors import UserError
from fixedtime.service import dropin, sandbox, systemd, workers
from harness import released
from harness.hooking import HOOKS
from harness.servers import nginx_root
from harness.services import LOADER_CALLS, service
from harness.support import ROOT, run, write_policy
from unit.calling import CALLER


def under_systemd(*scenarios):
    guest = ["selftests/apps/under-systemd", nginx_root(), *scenarios]
    result = run(ROOT / "scripts/vm", "--timeout", 1800, "--", *guest, timeout=2000, cwd=ROOT)
    print(result.stdout)
    assert result.stdout.endswith("all scenarios passed\n")


@pytest.mark.guest
@pytest.mark.slow
def test_services_are_protected_confirmed_and_rolled_back_under_real_systemd():
    under_systemd("selftests/apps/enable-scenarios")


@pytest.mark.guest
@pytest.mark.slow
def test_a_service_is_enabled_restarted_and_upgraded_and_none_of_its_code_runs_as_root():
    under_systemd("selftests/apps/privilege-scenarios", *map(released.prefix, released.COMMITS))


def needs_of(folder, setting):
    path = write_policy(folder, f"[a]\nbudget = 1ms\n{setting}\n")
    return sandbox.needs_of(policy.load(path).values())


def test_a_sandbox_is_widened_only_where_it_exists_and_as_far_as_the_policy_needs(tmp_path):
    def settings(setting, **properties):
        return "\n".join(sandbox.access(service(**properties), needs_of(tmp_path, setting)))

    exclusive = settings("require = exclusive")
    assert "DeviceAllow" not in exclusive and "SystemCallFilter" not in exclusive
    assert "LimitRTPRIO=99" in exclusive and "LimitMEMLOCK=infinity" in exclusive
    assert "DeviceAllow=/dev/fixedtime rw" in settings("", DevicePolicy="closed")
    assert not re.search("sched_|Limit", settings("", SystemCallFilter="read"))
    pinned = settings("pin = call", SystemCallFilter="read", LimitRTPRIOSoft="10")
    assert "sched_setscheduler" in pinned and "LimitRTPRIO=10" in pinned
    assert not re.search("mlockall|MEMLOCK", pinned)
    assert "mlockall" in settings("require = exclusive", SystemCallFilter="read")


@pytest.mark.parametrize("setting", ["pin = call", "mode = constant-trace"])
def test_the_allowed_system_calls_suffice_and_are_all_documented(tmp_path, setting):
    calls = sandbox.SYSTEM_CALLS.split()
    calls += sandbox.SYSTEM_CALLS_FOR[needs_of(tmp_path, setting).pop()].split()
    environment = {"FIXEDTIME_POLICY": tmp_path / "policy.ini"}
    command = [HOOKS / "confined", ",".join(LOADER_CALLS.split() + calls), CALLER]
    result = run(*command, env=environment, input="a 3 0 0\n", status=None)
    if result.returncode == 1 and re.search("SCHED_FIFO|RLIMIT_RTPRIO", result.stdout):
        pytest.skip("this machine grants no real-time priority")
    assert result.returncode == 0 and int(result.stdout) >= 10**6
    listed = (ROOT / "man/fixedtime.roff").read_text().partition(".SH SYSTEM CALLS")[2]
    assert set(calls) <= set(re.findall(r"\\fB(\w+)", listed))


@pytest.mark.parametrize(("kind", "expected"), [("notify-reload", [b"notify"]), ("forking", [])])
def test_a_trial_sends_the_service_no_signal(kind, expected):
    text = dropin.DropIn({}, [], "check").trial_text(service(Type=kind))
    assert re.findall(b"^Type=(.*)", text, re.MULTILINE) == expected


def test_text_stays_text_in_a_unit_file():
    assert systemd.quote('a "b"\n%h\\é') == r'"a \x22b\x22\x0a%%h\x5c\xc3\xa9"'
    assert systemd.quote_command(["/a b", "$HOME", ";"]) == '"/a b" "$$HOME" ";"'


@pytest.mark.parametrize("name", ["../nginx", "-H", "a b", "nginx*", ""])
def test_a_name_that_is_no_unit_is_refused(name):
    with pytest.raises(UserError, match="not the name of a unit"):
        systemd.service_name(name)


@pytest.mark.parametrize(
    ("shown", "value"),
    [
        ("A=/usr/lib/a.so", "/usr/lib/a.so"),
        (r'"A=/usr/\$LIB/a.so"', "/usr/$LIB/a.so"),
        (r'"A=\`a\` \"b\" \\\$ \\n"', '`a` "b" \\$ \\n'),
        (r'"A=a\nb\t\033 é\351"', "a\nb\t\x1b é\udce9"),
        ("A=a\u00a0b", "a\u00a0b"),
    ],
)
def test_a_units_own_variables_are_read_as_they_are(shown, value):
    unit = service(Environment=f"B=1 {shown} C=")
    assert unit.environment == {"B": "1", "A": value, "C": ""}


@pytest.mark.parametrize(
    ("line", "listed", "named"),
    [
        ("hook = python:app:check", {}, "python:app:check has not started"),
        ("hook = java:a.B#c", {}, "java:a.B#c has not started"),
        ("preset = gmp-powm", {}, "gmp-powm has not started"),
        ("hook = python:app:check", {"python:app:check": "pending"}, "is not live"),
        ("hook = python:app:check", {"python:app:check": "live"}, None),
    ],
)
def test_every_line_of_the_policy_is_confirmed(tmp_path, line, listed, named):
    text = f"[a]\nhook = libc.so.6:getpass\nbudget = 1ms\n[b]\n{line}\nbudget = 1ms\n"
    path = write_policy(tmp_path, text)
    native = {"libc.so.6:getpass": "live"}
    seen = [
        workers.Worker(pid, "app", str(path), "padding", hooks, frozenset("a"))
        for pid, hooks in enumerate([native, native | listed])
    ]
    problem = workers.problem(seen, path, allow_pending=False)
    assert named in problem if named else problem is None
