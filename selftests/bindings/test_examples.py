# SPDX-License-Identifier: MIT
"""The TLS server and the raw-ioctl example."""

import contextlib
import re
import socket
import ssl
import subprocess
import time

import numpy as np
import pytest

from harness.hooking import BUDGET_NS
from harness.leakcheck import assert_detected, assert_quiet
from harness.servers import nginx_site
from harness.support import BUILD, FIXEDTIME, ROOT, run, write_policy

VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]
SECTIONS = (ROOT / "examples/tls/tls.ini").read_text()


@contextlib.contextmanager
def tls_server(folder, connections, *prefix, options=()):
    """Yields the port, and a list that gets the server's last lines."""
    certificate = nginx_site(folder).certificate
    command = [*prefix, BUILD / "examples/tls-server", *options, f"--connections={connections}"]
    command += [certificate, folder / "key.pem", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            report = []
            yield int(server.stdout.readline().rpartition(":")[2]), report
            report += server.communicate(timeout=60)[0].splitlines()
            assert server.returncode == 0
        finally:
            server.terminate()


def fetch(folder, port, version):
    context = ssl.create_default_context(cafile=folder / "cert.pem")
    context.maximum_version = version
    with socket.create_connection(("127.0.0.1", port), timeout=30) as plain:
        start = time.monotonic_ns()
        with context.wrap_socket(plain, server_hostname="127.0.0.1") as peer:
            peer.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert peer.recv(999).endswith(b"\r\n\r\nhello\n")
            return time.monotonic_ns() - start


def test_the_tls_server_pads_each_stage_and_its_alerts(tmp_path):
    text = re.sub(r"(?m)^\[.*", rf"\g<0>\nbudget = {BUDGET_NS}ns\nwait = sleep", SECTIONS)
    prefix = [FIXEDTIME, "run", "--policy", write_policy(tmp_path, text), "--"]
    with tls_server(tmp_path, 3, *prefix) as (port, report):
        for version in VERSIONS:
            assert fetch(tmp_path, port, version) >= 3 * BUDGET_NS
        with socket.create_connection(("127.0.0.1", port), timeout=30) as peer:
            start = time.monotonic_ns()
            peer.sendall(b"\x16\x03\x01\x00\x04\x01\x00\x00\x00")  # an empty ClientHello
            assert peer.recv(9).startswith(b"\x15")
            assert time.monotonic_ns() - start >= BUDGET_NS
    calls = [int(line.split()[1]) for line in report]
    assert calls[0] == 3 and calls[1] >= 2 and calls[2] == 2


def test_the_tls_server_can_be_profiled_and_can_run_unprotected(tmp_path):
    policy = write_policy(tmp_path, SECTIONS)
    with tls_server(tmp_path, 20, FIXEDTIME, "profile", "--policy", policy, "--") as (port, _):
        for version in VERSIONS * 10:
            fetch(tmp_path, port, version)
    assert policy.read_text().count("\nbudget = ") == 3
    with tls_server(tmp_path, 1, options=["--unprotected"]) as (port, report):
        fetch(tmp_path, port, VERSIONS[1])
    assert not report


@pytest.mark.guest
def test_go_pads_a_loop_with_raw_ioctls():
    """In exact guest time, so this checks the protocol and is no evidence about hardware."""
    # At real-time priority, or the runtime's monitor thread would preempt the one CPU all the time.
    program = "chrt --fifo 1 build/examples/raw-ioctl -calls 2400"
    script = f"{program} -budget 0 && {program} -budget 100000"
    result = run(ROOT / "scripts/vm", "--icount", "--", "sh", "-c", script, timeout=300)
    tables = result.stdout.split("class,ns\n")[1:]
    unprotected, protected = (
        np.array(re.findall(r"(?m)^(\d),(\d+)$", table), np.int64).T for table in tables
    )
    assert_detected("unprotected", *unprotected)
    assert_quiet("protected", *protected, 1000)
    assert protected[1].min() >= 100_000
    counts = re.findall(r"(\d+) interrupts, (\d+) overtimes", result.stdout + result.stderr)
    assert int(counts[1][0]) > 0


def test_the_go_example_is_formatted_and_passes_vet():
    source, env = ROOT / "examples/ioctl/main.go", {"GOROOT": "", "GOCACHE": BUILD / "obj/go"}
    assert not run("/usr/lib/go/bin/gofmt", "-d", source).stdout
    run("/usr/lib/go/bin/go", "vet", source, env=env)
