# SPDX-License-Identifier: MIT
"""nginx's auth_basic tells which users exist, until its handler is padded."""

import contextlib
import os
import signal
import time

import numpy as np
import pytest

from fixedtime import timings
from fixedtime.service import sandbox
from fixedtime.system import processes
from harness.hooking import HOOKS
from harness.leakcheck import assert_bounded, assert_detected, joined
from harness.servers import children, curl, nginx_site, serving, total
from harness.support import fixedtime, write_policy

USERS = ("alice", "bobby")

# What nginx and the dynamic loader call by themselves.
NGINX_CALLS = """accept4 access arch_prctl bind brk chown clone close connect dup2 epoll_create
    epoll_ctl epoll_wait eventfd2 execve exit_group futex getpid getppid gettid getuid kill listen
    lseek mkdir mmap mprotect munmap newfstatat fstat openat prctl pread64 pwrite64 read recvfrom
    recvmsg rseq rt_sigaction rt_sigprocmask rt_sigreturn rt_sigsuspend sched_getaffinity sendmsg
    set_robust_list set_tid_address setgid setgroups setitimer setsockopt setuid socket socketpair
    sysinfo uname unlink wait4 write writev"""


def login_policy(folder, what="preset = nginx-auth-basic", budget="8ms"):
    return write_policy(folder, f"[login]\n{what}\nbudget = {budget}\n")


def sample(folder, policy, servers, each):
    """Times wrong passwords for a known and an unknown user, against fresh servers."""
    saved, parts = folder / "samples.csv", []
    for _ in range(servers):
        with serving(site := nginx_site(folder), policy):
            request = ["--url", f"http://127.0.0.1:{site.port}/", "--user", "{}:wrong"]
            options = ["--classes", *USERS, "--samples", each, "--save", saved]
            assert fixedtime("measure", *request, *options, status=None).returncode != 2
        part = timings.read(saved)
        parts.append((np.array([USERS.index(name) for name in part.names])[part.classes], part.ns))
    return joined(parts)


def log_in(site):
    users = ("alice:correct horse", "alice:wrong", "bobby:wrong")
    return [curl("--user", user, f"http://127.0.0.1:{site.port}/") for user in users]


@pytest.mark.slow
@pytest.mark.timing
def test_known_and_unknown_users_differ_before_and_by_under_50_us_after(tmp_path):
    assert_detected("unprotected", *sample(tmp_path, None, 1, 1500), names=USERS)
    policy = login_policy(tmp_path)
    assert_bounded("protected", *sample(tmp_path, policy, 3, 500), 50_000, USERS, processes=3)


@pytest.mark.timing
def test_a_wrong_span_is_noticed_as_a_larger_leak(tmp_path):
    policy = login_policy(tmp_path, "hook = libcrypt.so.1:crypt_r")
    classes, ns = sample(tmp_path, policy, 1, 100)
    assert_detected("crypt_r padded", classes, ns, names=USERS)
    assert np.median(ns[classes == 0]) - np.median(ns[classes == 1]) > 7e6


def test_a_short_budget_is_reported_as_overtime(tmp_path):
    site, policy = nginx_site(tmp_path), login_policy(tmp_path, budget="100us")
    with serving(site, policy):
        assert log_in(site) == [200, 401, 401]
        assert total(policy, "login", "overtimes") >= 2


def test_workers_pad_logins_and_leave_open_locations_alone(tmp_path):
    site, policy = nginx_site(tmp_path, workers=2), login_policy(tmp_path)
    with serving(site, policy):
        assert curl(f"http://127.0.0.1:{site.port}/open") == 200
        assert total(policy, "login") == 0
        assert log_in(site) == [200, 401, 401]
        assert total(policy, "login") == 3


def test_an_upgrade_in_place_stays_protected(tmp_path):
    """Debian's package upgrades nginx by SIGUSR2, and nginx clears its successor's environment."""
    site, policy = nginx_site(tmp_path, daemon=True), login_policy(tmp_path)
    masters = []

    def next_master():
        """A master writes its pid early, but sleeps through signals until it has a worker."""
        for _ in range(3000):
            with contextlib.suppress(FileNotFoundError, ValueError):
                pid = int((tmp_path / "nginx.pid").read_text())
                if pid not in masters and children(pid):
                    masters.append(pid)
                    return pid
            time.sleep(0.01)
        pytest.fail("nginx did not start")

    try:
        fixedtime("run", "--policy", policy, "--", *site.command)
        os.kill(next_master(), signal.SIGUSR2)
        (login,) = processes.read(next_master()).intervals
        assert [hook.state for hook in login.hooks] == ["live"]
    finally:
        for pid in masters:
            os.kill(pid, signal.SIGTERM)


def test_the_documented_system_calls_suffice_under_seccomp(tmp_path):
    site, policy = nginx_site(tmp_path), login_policy(tmp_path)
    allowed = ",".join(NGINX_CALLS.split() + sandbox.SYSTEM_CALLS.split())
    with serving(site, policy, prefix=[HOOKS / "confined", allowed]):
        assert log_in(site) == [200, 401, 401]
        assert total(policy, "login") == 3
