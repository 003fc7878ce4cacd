# SPDX-License-Identifier: MIT
"""`fixedtime enable` and `disable`, which one guest boot tries against real systemd."""

import re

import pytest

from fixedtime import policy
from fixedtime.errors import UserError
from fixedtime.service import dropin, systemd
from harness.hooking import HOOKS
from harness.servers import nginx_root
from harness.support import ROOT, run, write_policy
from unit.calling import CALLER

# What the dynamic loader and the test's own program call.
LOADER_CALLS = """access arch_prctl brk close execve exit_group fstat mmap mprotect munmap
    newfstatat openat pread64 read rseq set_robust_list set_tid_address write"""


@pytest.mark.guest
@pytest.mark.slow
def test_services_are_protected_confirmed_and_rolled_back_under_real_systemd():
    guest = ["selftests/apps/under-systemd", nginx_root(), "selftests/apps/enable-scenarios"]
    result = run(ROOT / "scripts/vm", "--", *guest, timeout=1000, cwd=ROOT)
    print(result.stdout)
    assert result.stdout.endswith("all scenarios passed\n")


def needs_of(folder, setting):
    path = write_policy(folder, f"[a]\nbudget = 1ms\n{setting}\n")
    return dropin.needs_of(policy.load(path).values())


def test_a_sandbox_is_widened_only_where_it_exists_and_as_far_as_the_policy_needs(tmp_path):
    def settings(setting, **properties):
        shown = {"DevicePolicy": "auto", "LimitRTPRIOSoft": "0"} | properties
        service = systemd.Service({key: [value] for key, value in shown.items()})
        return "\n".join(dropin.access(service, needs_of(tmp_path, setting)))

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
    calls = dropin.SYSTEM_CALLS.split()
    calls += dropin.SYSTEM_CALLS_FOR[needs_of(tmp_path, setting).pop()].split()
    environment = {"FIXEDTIME_POLICY": tmp_path / "policy.ini"}
    command = [HOOKS / "confined", ",".join(LOADER_CALLS.split() + calls), CALLER]
    result = run(*command, env=environment, input="a 3 0 0\n", status=None)
    if result.returncode == 1 and re.search("SCHED_FIFO|RLIMIT_RTPRIO", result.stdout):
        pytest.skip("this machine grants no real-time priority")
    assert result.returncode == 0 and int(result.stdout) >= 10**6
    assert set(calls) <= set(re.findall(r"`(\w+)`", (ROOT / "docs/library.md").read_text()))


def test_text_stays_text_in_a_unit_file():
    assert systemd.quote('a "b"\n%h\\é') == r'"a \x22b\x22\x0a%%h\x5c\xc3\xa9"'
    assert systemd.quote_command(["/a b", "$HOME", ";"]) == '"/a b" "$$HOME" ";"'


@pytest.mark.parametrize("name", ["../nginx", "-H", "a b", "nginx*", ""])
def test_a_name_that_is_no_unit_is_refused(name):
    with pytest.raises(UserError, match="not the name of a unit"):
        systemd.service_name(name)
