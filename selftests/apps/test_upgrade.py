# SPDX-License-Identifier: MIT
"""Drop-ins whose check runs as root are flagged and rewritten, and lose nothing else."""

import re

import pytest

from fixedtime.commands import enable
from fixedtime.doctor import checks
from fixedtime.service import dropin, systemd, upgrade
from harness.services import service

CHECK = '"+/opt/ft/bin/fixedtime" "run" "--check" "--policy" "/etc/100%% a.ini" "--" "/srv/app"'
KEPT = [
    dropin.HEADER.strip(),
    "[Service]",
    'Environment="LD_PRELOAD=/opt/ft/lib/libfixedtime-preload.so"',
    "# caf\udce9, added by hand",
    "ExecStartPre=+/usr/bin/mkdir -p /run/app",
]


def released(check=CHECK, *more):
    return "\n".join([*KEPT, *more, f"ExecStartPre={check}", ""]).encode(errors="surrogateescape")


def lines(content):
    return content.decode(errors="surrogateescape").splitlines()


@pytest.fixture(autouse=True)
def units(tmp_path, monkeypatch):
    """Never the machine's own."""
    monkeypatch.setattr(dropin, "UNITS", tmp_path)
    monkeypatch.setattr(dropin, "program", lambda: "/opt/ft/bin/fixedtime")
    monkeypatch.setattr(systemd, "is_running", lambda: False)
    return tmp_path


@pytest.mark.parametrize("check", [CHECK, CHECK.replace('"', ""), CHECK.replace("+", "!")])
def test_a_root_check_is_flagged_until_it_is_rewritten(units, check):
    path = units / "app@1.service.d" / dropin.NAME
    path.parent.mkdir()
    path.write_bytes(released(check))
    (flag,) = checks.drop_ins()
    assert not flag.ok and "app@1.service" in flag.detail and flag.mend == (upgrade.MEND,)

    assert enable.upgrade_all() == 0
    *kept, last = lines(path.read_bytes())
    assert kept == KEPT
    assert re.match(
        r'ExecStartPre="/opt/ft/bin/fixedtime" "prestart" .*100%% a.ini.*/srv/app', last
    )
    assert upgrade.warnings() == []


@pytest.mark.parametrize(
    ("content", "unit", "check"),
    [
        (released(), service(SystemCallFilter="read write"), "/usr/bin/expr"),
        (released(CHECK, "SystemCallFilter=futex"), None, "/usr/bin/expr"),
        (released(CHECK.replace("/opt/ft", "/usr/local")), service(), "/usr/bin/expr"),
        (released(), service(PermissionsStartOnly="yes"), dropin.NO_CHECK),
    ],
)
def test_a_unit_that_could_not_run_the_new_check_still_starts(content, unit, check):
    assert check in lines(upgrade.rewritten(content, unit))[-1]


def test_rewriting_twice_changes_nothing_more():
    calls = "SystemCallFilter=clock_gettime clock_nanosleep added_by_hand"
    once = upgrade.rewritten(released(CHECK, calls), service())
    assert b"added_by_hand" in once and b"memfd_create" in once
    assert upgrade.rewritten(once, service()) == once
