# SPDX-License-Identifier: MIT
"""Outdated drop-ins are flagged and rewritten, and lose nothing else."""

import re

import pytest

from fixedtime.commands import enable
from fixedtime.doctor import checks
from fixedtime.errors import UserError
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
    assert check in lines(upgrade.rewritten(content, "app.service", unit))[-1]


def test_rewriting_twice_changes_nothing_more():
    calls = "SystemCallFilter=clock_gettime clock_nanosleep added_by_hand"
    once = upgrade.rewritten(released(CHECK, calls), "app.service", service())
    assert b"added_by_hand" in once and b"getrusage" in once
    assert upgrade.rewritten(once, "app.service", service()) == once and not upgrade.is_outdated(
        once
    )


def carrying(**env):
    return "\n".join(["[Service]", *dropin.settings(env), ""]).encode()


@pytest.mark.parametrize(
    ("name", "ours", "theirs"),
    [
        ("PYTHONPATH", "/opt/ft/lib/fixedtime/python/fixedtime/startup:", "/srv/100% é:/srv/b"),
        (
            "JAVA_TOOL_OPTIONS",
            "'-javaagent:/a b/fixedtime-agent.jar=late' '-Xbootclasspath/a:/a b/fixedtime.jar' "
            "'-Dfixedtime.library=/a b/libfixedtime-jni.so' ",
            "-javaagent:/srv/own.jar '-Da=b c'",
        ),
    ],
)
def test_a_units_own_paths_options_and_preloads_survive_the_move_to_the_helper(name, ours, theirs):
    unit = service(Environment="LD_PRELOAD=libm.so.6")
    new = lines(upgrade.rewritten(carrying(**{name: ours + theirs}), "app.service", unit))
    assert new[-1:] == dropin.settings({name: theirs})
    assert re.search('"LD_PRELOAD=libm.so.6:/.*/libfixedtime-preload.so"', "".join(new))


def test_a_preload_that_only_systemd_could_tell_is_not_overridden(units):
    (units / "app@.service").write_text("[Service]\nEnvironment=LD_PRELOAD=libm.so.6\n")
    with pytest.raises(UserError, match="app@.service sets LD_PRELOAD"):
        upgrade.rewritten(carrying(PYTHONPATH="/opt/fixedtime/startup"), "app@1.service", None)
