# SPDX-License-Identifier: MIT
"""The module's directives, its policy, and the commands that work with it."""

import json
import os
import re
import signal
import time
from pathlib import Path

import pytest

from fixedtime.units import parse_time
from harness.support import FIXEDTIME, PROGRAMS, ROOT, fixedtime, run, write_policy
from nginx.front import Front, eventually, fetch

POLICY = "[login]\nbudget = 50ms\n"
LOGIN = "location /login { fixedtime login; return 200; }"


@pytest.mark.parametrize(
    ("policy", "text", "complaint"),
    [
        (POLICY, "fixedtime other;", r"has no section \[other\].* in .*nginx.conf:\d+"),
        ("[login]\nwait = spin\n", "fixedtime login;", r"policy.ini:1: \[login\] has no budget"),
        ("[login]\nbudget = 12\n", "fixedtime login;", "policy.ini:2: .*has no unit"),
        (POLICY + "require = isolation\n", "fixedtime login;", "has require = isolation"),
        (POLICY + "stalls = credit\n", "fixedtime login;", "has stalls = credit"),
        (POLICY + "[a]\nbudget = 1ms\nstep_of = login\n", "fixedtime a;", "is a step"),
        (POLICY, "fixedtime login admit=0;", '"admit=0" is out of range'),
        (POLICY, "fixedtime login queue=many;", '"queue=many" is out of range'),
        (POLICY, "fixedtime login buffer=0;", '"buffer=0" is not a size'),
        (POLICY, "fixedtime login methods=POTS;", '"POTS" is not a list of methods'),
        (POLICY, "fixedtime login methods=POST,;", '"POST," is not a list of methods'),
        (POLICY, "fixedtime login release=2xx;", '"2xx" is not a list of statuses'),
        (POLICY, "fixedtime login release=101;", '"101" is not a list of statuses'),
        (POLICY, "fixedtime login release=;", '"" is not a list of statuses'),
        (POLICY, "fixedtime login places=2;", '"places=2" is unknown'),
        (POLICY, "fixedtime login; fixedtime login;", "is duplicate"),
        (POLICY, "fixedtime login admit=2; location /a { fixedtime login admit=3; }", "differs"),
        (POLICY, "fixedtime login; post_action /after;", "post_action would overwrite"),
    ],
)
def test_a_bad_configuration_fails_the_check(tmp_path, sanitized, policy, text, complaint):
    front = Front(tmp_path, policy, f"location / {{ {text} }}", sanitized)
    assert re.search(complaint, run(*front.command, "-t", status=1).stderr)


@pytest.mark.parametrize(
    ("first", "second", "status", "complains"),
    [
        ("try_files /absent @login;", "@login", 1, True),
        ("", "/login", 1, True),
        ("auth_basic off; try_files /absent @login;", "@login", 0, False),
        ("fixedtime off;", "/login", 0, False),
        ("fixedtime login;", "@login", 0, False),
    ],
)
def test_an_inherited_auth_basic_is_not_left_unheld(tmp_path, first, second, status, complains):
    locations = f"""auth_basic test; auth_basic_user_file users;
        location /first {{ {first} }} location {second} {{ fixedtime login; empty_gif; }}"""
    said = run(*Front(tmp_path, POLICY, locations).command, "-t", status=status).stderr
    assert ('"/first" inherits the auth_basic' in said) == complains


def test_a_real_address_that_comes_too_late_is_pointed_out(tmp_path):
    front = Front(tmp_path, POLICY, "location / { fixedtime login; set_real_ip_from ::1; }")
    assert "move set_real_ip_from to the server" in run(*front.command, "-t").stderr


def test_a_hook_that_nothing_places_is_logged_and_pending(tmp_path):
    policy = POLICY + "[sign]\npreset = openssl-sign\nbudget = 3ms\n"
    with Front(tmp_path, policy, LOGIN).serving() as front:
        fetch(front.port, "/login")
        (worker,) = front.worker_pids()
        assert "[sign] openssl-sign is pending" in fixedtime("status", "--pid", worker).stdout
    assert re.search(r"\[error\].*policy.ini:4: \[sign\] has a hook", front.log)


@pytest.mark.parametrize("place", [0, 1])
def test_another_modules_early_refusal_is_held(tmp_path, place):
    front = Front(tmp_path, POLICY, LOGIN)
    conf = tmp_path / "nginx.conf"
    lines = conf.read_text().strip().splitlines()
    lines.insert(place, f"load_module {PROGRAMS}/ngx_http_eager_module.so;")
    conf.write_text("\n".join(lines))
    with front.serving():
        reply, seconds = fetch(front.port, "/login")
    assert (reply.status, seconds >= 0.05) == (403, True)


def test_the_policy_must_be_named_present_and_safe(tmp_path):
    front = Front(tmp_path, POLICY, LOGIN)
    run(*front.command, "-t")
    front.policy.chmod(0o666)
    assert "writable by other users" in run(*front.command, "-t", status=1).stderr
    front.policy.unlink()
    assert "cannot read the policy" in run(*front.command, "-t", status=1).stderr
    conf = tmp_path / "nginx.conf"
    conf.write_text(re.sub("fixedtime_policy .*", "", conf.read_text()))
    assert "there is no policy" in run(*front.command, "-t", status=1).stderr


def test_status_counts_held_replies_and_no_others(tmp_path):
    locations = "location / { fixedtime login; location /off { fixedtime off; return 204; } }"
    with Front(tmp_path, POLICY, locations).serving() as front:
        assert [fetch(front.port, path)[0].status for path in ("/a", "/off", "/b")] == [
            404,
            204,
            404,
        ]
        processes = json.loads(fixedtime("status", "--json").stdout)["processes"]
        (worker,) = [each for each in processes if each["pid"] in front.worker_pids()]
    (login,) = worker["intervals"]
    assert worker["policy"] == str(front.policy)
    assert (login["name"], login["calls"], login["level"]) == ("login", 2, "padding")


def test_an_edited_budget_needs_no_reload_and_a_bad_edit_changes_nothing(tmp_path):
    with Front(tmp_path, POLICY, LOGIN).serving() as front:
        front.policy.write_text("[login]\nbudget = 300ms\n")
        time.sleep(1.1)
        assert fetch(front.port, "/login")[1] >= 0.3
        front.policy.write_text("[login]\n")
        front.master.send_signal(signal.SIGHUP)
        eventually(lambda: "has no budget" in front.log)
        assert fetch(front.port, "/login")[1] >= 0.3


@pytest.mark.skipif(os.geteuid() != 0, reason="only root's workers change their user")
def test_workers_need_not_be_able_to_read_the_policy(tmp_path):
    front = Front(tmp_path, POLICY, LOGIN, main="user nobody nogroup;")
    front.policy.chmod(0o600)
    with front.serving():
        reply, seconds = fetch(front.port, "/login")
    assert (reply.status, seconds >= 0.05) == (200, True)


def test_profile_writes_a_budget_that_holds_the_upstream(tmp_path, upstream):
    locations = f"location /login {{ fixedtime login; proxy_pass http://{upstream.address}; }}"
    user = "user nobody nogroup;" if os.geteuid() == 0 else ""
    front = Front(tmp_path, "[login]\n", locations, main=user)
    with front.serving([FIXEDTIME, "profile", "--stress", "none", "--policy", front.policy, "--"]):
        for work in 0, 0.02, 0, 0.02:
            assert fetch(front.port, f"/login?work={work}", "POST", body=b"a=b")[0].status == 200
    assert front.master.returncode == 0
    written = dict(re.findall(r"(\w+) = (.*)", front.policy.read_text()))
    assert parse_time(written["budget"]) > 20e6
    assert written["stalls"] == "absorb"
    assert "per_unit" not in written
    with front.serving():
        assert fetch(front.port, "/login")[1] > 0.02


def test_a_worker_asks_for_a_short_slice(tmp_path):
    is_new = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 12)
    is_filtered = "Seccomp:\t0" not in Path("/proc/self/status").read_text()
    if not is_new or is_filtered or not Path("/proc/self/sched").exists():
        pytest.skip("it needs Linux 6.12 with the scheduler's statistics, and no seccomp filter")
    front = Front(tmp_path, POLICY, LOGIN)
    with front.serving():
        fetch(front.port, "/login")
        states = [Path(f"/proc/{pid}/sched").read_text() for pid in front.worker_pids()]
    assert any(re.search(r"se\.slice +: +500000\n", state) for state in states)


def test_the_helper_and_the_module_share_one_policy(tmp_path):
    policy = POLICY + "[basic]\npreset = nginx-auth-basic\nbudget = 20ms\n"
    front = Front(tmp_path, policy, LOGIN)
    with front.serving([FIXEDTIME, "run", "--policy", front.policy, "--"]):
        assert fetch(front.port, "/login")[1] >= 0.05
    assert "has a hook" not in front.log
    other = write_policy(tmp_path, policy, "other.ini")
    refusal = fixedtime("run", "--policy", other, "--", *front.command, "-t", status=1)
    assert "use one file for both" in refusal.stderr


def test_another_source_tree_is_taken_up_however_old_it_is(tmp_path):
    headers = tmp_path / "build/obj/nginx"
    for name in "stable", "mainline":
        source = tmp_path / name
        for part in "core", "event", "http", "os/unix":
            (source / "src" / part).mkdir(parents=True)
        (source / "src/core/nginx.h").write_text(name)
        os.utime(source / "src/core/nginx.h", (1, 1))
        script = (
            '#!/bin/sh\nfor last; do :; done\nd=${last#*=}; mkdir "$d"; >"$d/ngx_auto_config.h"\n'
        )
        (source / "configure").write_text(script)
        (source / "configure").chmod(0o755)
        settings = f"BUILD={tmp_path}/build", f"NGINX_SOURCE={source}"
        run("make", "-C", ROOT, *settings, headers / "ngx_auto_config.h")
        assert (headers / "nginx.h").read_text() == name
