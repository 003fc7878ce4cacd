# SPDX-License-Identifier: MIT
"""Debian's sshd, whose PAM conversation runs in a process apart, under the manual's policy."""

import contextlib
import os
import random
import subprocess
import time

import numpy as np
import pytest

from harness import servers
from harness.leakcheck import assert_bounded, assert_exceeds
from harness.support import FIXEDTIME, ROOT, run
from hooks.replying import reply_policy

pytestmark = pytest.mark.slow

BUDGET_NS = 100_000_000
BOUND_NS = 15_000_000  # half of the hash
METHODS = ["password", "keyboard-interactive"]
SYSTEM_USERS = "root:x:0:0::/:/bin/false\nsshd:x:990:65534::/run/sshd:/bin/false\n"
PRIVATE_ACCOUNTS = """
    for file in passwd shadow pam.d; do mount --bind "$0/$file" "/etc/$file" || exit; done
    mount -t tmpfs tmpfs /run && mkdir -m 755 /run/sshd && exec "$@"
"""


@pytest.fixture
def folder(tmp_path):
    if run("unshare", "--mount", "true", status=None).returncode:
        pytest.skip("the test's accounts need a mount namespace, and so root")
    hashed = run("openssl", "passwd", "-6", "-salt", "rounds=30000$salt", "right").stdout.strip()
    (tmp_path / "shadow").write_text(f"alice:{hashed}:19000:0:99999:7:::\n")
    (tmp_path / "passwd").write_text(SYSTEM_USERS)
    (tmp_path / "pam.d").mkdir()
    (tmp_path / "pam.d/sshd").write_text("auth required pam_unix.so nodelay\n")
    (tmp_path / "type").write_text('#!/bin/sh\nsleep "$PAUSE"\necho wrong\n')
    (tmp_path / "type").chmod(0o755)
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key")
    (tmp_path / "config").write_text(
        f"ListenAddress 127.0.0.1\nHostKey {tmp_path}/key\nPidFile none\nUsePAM yes\n"
        "KexAlgorithms curve25519-sha256\nLogLevel QUIET\n"
    )
    return tmp_path


@contextlib.contextmanager
def sshd(folder, budget_ns):
    root = run(ROOT / "selftests/hooks/unpack-server", "openssh-server", timeout=600).stdout.strip()
    port, protect = servers.free_port(), []
    if budget_ns:
        hook = "libpam.so.0:pam_authenticate"
        policy = reply_policy(folder, budget_ns, "wait = sleep", hook=hook)
        protect = [FIXEDTIME, "run", "--policy", policy, "--"]
    command = ["unshare", "--mount", "sh", "-c", PRIVATE_ACCOUNTS, folder]
    command += ["env", f"LD_LIBRARY_PATH={root}/usr/lib/x86_64-linux-gnu", *protect]
    command += [f"{root}/usr/sbin/sshd", "-D", "-e", "-p", port, "-f", folder / "config"]
    with servers.running(command, port):
        yield port


def refusal_ns(folder, port, method, exists, pause_s=0):
    """sshd adds a delay that follows the name, so one name comes and goes."""
    (folder / "passwd").write_text(SYSTEM_USERS + "alice:x:4001:4001::/:/bin/sh\n" * exists)
    options = [f"PreferredAuthentications={method}", "NumberOfPasswordPrompts=1"]
    options += ["UserKnownHostsFile=/dev/null", "StrictHostKeyChecking=no", "IdentityAgent=none"]
    command = ["ssh", "-F/dev/null", f"-p{port}", *(f"-o{each}" for each in options)]
    env = {"SSH_ASKPASS": folder / "type", "SSH_ASKPASS_REQUIRE": "force", "PAUSE": str(pause_s)}
    with subprocess.Popen(
        [*command, "-v", "alice@127.0.0.1"],
        env=os.environ | env,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as client:
        log = [(line, time.monotonic_ns()) for line in client.stderr]
    # The name is first sent after this, and the key exchange before it is only noise.
    (start,) = (ns for line, ns in log if b"SERVICE_ACCEPT received" in line)
    (end,) = (ns for line, ns in log if b"Permission denied (" in line)
    return end - start


def time_logins(folder, budget_ns, method, count):
    classes = random.sample([0, 1] * (count // 2), count)
    with sshd(folder, budget_ns) as port:
        refusal_ns(folder, port, method, 1)
        ns = [refusal_ns(folder, port, method, exists) for exists in classes]
    return np.array(classes), np.array(ns)


@pytest.mark.timing
@pytest.mark.parametrize("method", METHODS)
def test_sshd_hides_whether_a_user_exists(folder, method):
    assert_exceeds("unprotected", *time_logins(folder, None, method, 80), BOUND_NS, processes=1)
    timings = time_logins(folder, BUDGET_NS, method, 80)
    assert_bounded("until = reply", *timings, BOUND_NS, processes=1)


@pytest.mark.parametrize("method", METHODS)
def test_a_slow_typist_does_not_spend_the_pad(folder, method):
    with sshd(folder, 300_000_000) as port:
        assert refusal_ns(folder, port, method, 0, pause_s=2) >= 2_300_000_000
