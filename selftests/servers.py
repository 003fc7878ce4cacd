# SPDX-License-Identifier: MIT
"""Servers that the tests start on loopback, Debian's nginx among them."""

import contextlib
import os
import socket
import subprocess
import time
from types import SimpleNamespace

from support import run

# bcrypt at cost 5. No password is known for it; the tests send wrong ones.
ALICE = "alice:$2b$05$" + "." * 53


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running(command, port):
    with subprocess.Popen([str(word) for word in command]) as server:
        try:
            deadline = time.monotonic() + 30
            while not is_listening(port):
                assert server.poll() is None, f"{command} exited with {server.returncode}"
                assert time.monotonic() < deadline, f"{command} never listened"
                time.sleep(0.01)
            yield server
        finally:
            server.terminate()


def nginx_site(folder, daemon=False):
    """Configures auth_basic for the user alice, over HTTP and HTTPS. Starts nothing."""
    port, tls_port = free_port(), free_port()
    run(
        *("openssl", "req", "-x509", "-nodes", "-subj", "/CN=localhost", "-newkey", "ec"),
        *("-pkeyopt", "ec_paramgen_curve:P-256", "-addext", "subjectAltName=IP:127.0.0.1"),
        *("-keyout", folder / "key.pem", "-out", folder / "cert.pem"),
    )
    (folder / "users").write_text(ALICE + "\n")
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(f"""
        daemon {"on" if daemon else "off"};
        {"user root;" if os.geteuid() == 0 else ""}
        pid nginx.pid;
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
                auth_basic test;
                auth_basic_user_file users;
            }}
        }}""")
    return SimpleNamespace(
        command=["/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "error.log"],
        port=port,
        tls_port=tls_port,
        certificate=folder / "cert.pem",
    )
