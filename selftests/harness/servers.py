# SPDX-License-Identifier: MIT
"""Servers that the tests start on loopback, Debian's nginx among them."""

import contextlib
import functools
import itertools
import json
import os
import socket
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

from harness.support import FIXEDTIME, ROOT, fixedtime, run

# "correct horse", under bcrypt at cost 5.
ALICE = "alice:$2b$05$abcdefghijklmnopqrstuuHNbAKRhpaujgo33bRWs.NLUTJO3lOy2"

KEYS = {"rsa": ["rsa:2048"], "ecdsa": ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"]}


def _own_ports():
    """Goes round a block that no other test process has, below those that the kernel hands out."""
    with socket.socket(socket.AF_UNIX) as claim:
        for first in range(20_000, 32_000, 500):
            with contextlib.suppress(OSError):
                claim.bind(f"\0fixedtime-test-ports-{first}")
                break
        assert claim.getsockname(), "other test processes have every block of ports"
        yield from itertools.cycle(range(first, first + 500))


_PORTS = _own_ports()


def free_port():
    for port in itertools.islice(_PORTS, 500):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("every port of this process's block is in use")


def children(pid):
    return {int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()}


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running(command, port, patience=60):
    with subprocess.Popen([str(word) for word in command]) as server:
        try:
            deadline = time.monotonic() + patience
            while not is_listening(port):
                assert server.poll() is None, f"{command} exited with {server.returncode}"
                assert time.monotonic() < deadline, f"{command} never listened"
                time.sleep(0.01)
            yield server
        finally:
            # nginx listens before it waits for signals, and sleeps through one that comes between.
            while server.poll() is None:
                server.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    server.wait(10)


@functools.cache
def nginx_root():
    return Path(run(ROOT / "selftests/apps/unpack-nginx", timeout=600).stdout.strip())


def nginx_site(folder, daemon=False, key="ecdsa", workers=1):
    """Configures auth_basic for alice on all but /open, over HTTP and HTTPS. Starts nothing."""
    port, tls_port = free_port(), free_port()
    run(
        *("openssl", "req", "-x509", "-nodes", "-subj", "/CN=localhost", "-newkey", *KEYS[key]),
        *("-addext", "subjectAltName=IP:127.0.0.1"),
        *("-keyout", folder / "key.pem", "-out", folder / "cert.pem"),
    )
    (folder / "users").write_text(ALICE + "\n")
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon {"on" if daemon else "off"};
        {"user root;" if os.geteuid() == 0 else ""}
        pid nginx.pid;
        worker_processes {workers};
        events {{}}
        http {{
            access_log off;
            {" ".join(f"{name}_temp_path temp;" for name in temporary)}
            server {{
                listen 127.0.0.1:{port};
                listen 127.0.0.1:{tls_port} ssl;
                ssl_protocols TLSv1.2 TLSv1.3;
                ssl_certificate cert.pem;
                ssl_certificate_key key.pem;
                location / {{ auth_basic test; auth_basic_user_file users; empty_gif; }}
                location /open {{ empty_gif; }}
            }}
        }}""")
    nginx = nginx_root() / "usr/sbin/nginx"
    return SimpleNamespace(
        command=[nginx, "-p", folder, "-c", "nginx.conf", "-e", "error.log"],
        port=port,
        tls_port=tls_port,
        certificate=folder / "cert.pem",
    )


def serving(site, policy=None, prefix=(), **options):
    protect = [FIXEDTIME, "run", "--policy", policy, "--"] if policy else []
    return running([*protect, *prefix, *site.command], site.port, **options)


def total(policy, interval, counter="calls"):
    """A counter of `fixedtime status`, summed over the processes that run under a policy."""
    processes = json.loads(fixedtime("status", "--json").stdout)["processes"]
    return sum(
        each[counter]
        for process in processes
        if process["policy"] == str(policy)
        for each in process["intervals"]
        if each["name"] == interval
    )


def curl(*arguments):
    """Returns the HTTP status."""
    options = ["--silent", "--noproxy", "*", "--output", "/dev/null", "--write-out", "%{http_code}"]
    return int(run("curl", *options, *arguments).stdout)
