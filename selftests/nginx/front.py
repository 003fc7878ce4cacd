# SPDX-License-Identifier: MIT
"""Debian's nginx with the module, and a client that notes when the first byte comes.

FIXEDTIME_NGINX names another nginx to test with, once the module is built for it.
"""

import base64
import contextlib
import http.client
import os
import re
import signal
import socket
import ssl
import time
from dataclasses import dataclass
from pathlib import Path

import h2.connection
import h2.events

from harness.servers import ALICE, KEYS, children, free_port, nginx_root, running
from harness.support import BUILD, PROGRAMS, run, write_policy

MODULE = BUILD / "lib/fixedtime/ngx_http_fixedtime_module.so"
SANITIZED = PROGRAMS / "ngx_http_fixedtime_module-asan.so"
PATIENCE = 120
FORM = "application/x-www-form-urlencoded"


class Front:
    """Serves the locations on `port`, `tls_port` and `h2_port`, and unprotected on `bare_*`."""

    def __init__(self, folder, policy, locations, sanitized=False, workers=1, main="", http=""):
        self.folder, self.sanitized, self.workers = folder, sanitized, workers
        self.main, self.http = main or ("user root;" if os.geteuid() == 0 else ""), http
        self.policy = write_policy(folder, policy)
        self.port, self.tls_port, self.h2_port, self.bare_port, self.bare_tls_port = free_ports(5)
        self.command = nginx_command(folder)
        if sanitized:
            asan = run("gcc", "-print-file-name=libasan.so").stdout.strip()
            # nginx frees little before it exits, and has a list of modules of the same name.
            options = "ASAN_OPTIONS=detect_leaks=0:detect_odr_violation=0"
            self.command[:0] = ["env", f"LD_PRELOAD={asan}", options]
        run(
            *("openssl", "req", "-x509", "-nodes", "-subj", "/CN=localhost"),
            *("-newkey", *KEYS["ecdsa"], "-addext", "subjectAltName=IP:127.0.0.1"),
            *("-keyout", folder / "key.pem", "-out", folder / "cert.pem"),
        )
        (folder / "users").write_text(ALICE + "\n")
        self.configure(locations)

    def configure(self, locations):
        temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (self.folder / "nginx.conf").write_text(f"""
            load_module {SANITIZED if self.sanitized else MODULE};
            daemon off; pid nginx.pid; error_log error.log warn; {self.main}
            worker_processes {self.workers};
            worker_rlimit_nofile 4096;
            events {{ worker_connections 4000; }}
            http {{
                access_log off;
                keepalive_requests 1000000;
                {" ".join(f"{name}_temp_path temp;" for name in temporary)}
                ssl_certificate cert.pem;
                ssl_certificate_key key.pem;
                root {self.folder};
                fixedtime_policy {self.policy.name};
                {self.http}
                server {{
                    listen 127.0.0.1:{self.port} reuseport backlog=2048;
                    listen 127.0.0.1:{self.tls_port} ssl http2;
                    listen 127.0.0.1:{self.h2_port} http2;
                    {locations}
                }}
                server {{
                    listen 127.0.0.1:{self.bare_port};
                    listen 127.0.0.1:{self.bare_tls_port} ssl http2;
                    {re.sub("fixedtime [^;]*;", "", locations)}
                }}
            }}""")

    @contextlib.contextmanager
    def serving(self, prefix=(), crashes=False):
        with running([*prefix, *self.command], self.bare_port) as self.master:
            eventually(self.worker_pids)
            yield self
            if not prefix:
                self.master.send_signal(signal.SIGQUIT)
                # A worker leaves only once it holds no request.
                assert self.master.wait(PATIENCE) == 0
        assert crashes or not re.search(r"\[alert\]|Sanitizer|runtime error", self.log), self.log

    @property
    def log(self):
        return (self.folder / "error.log").read_text()

    def worker_pids(self):
        return children(self.master.pid)

    def connect(self, tls_port=None, alpn="http/1.1"):
        if not tls_port:
            return connect(self.port)
        context = ssl.create_default_context(cafile=self.folder / "cert.pem")
        context.set_alpn_protocols([alpn])
        return context.wrap_socket(connect(tls_port), server_hostname="127.0.0.1")


def nginx_command(folder):
    nginx = os.environ.get("FIXEDTIME_NGINX") or nginx_root() / "usr/sbin/nginx"
    return [nginx, "-p", folder, "-c", "nginx.conf", "-e", "error.log"]


def basic(user):
    return {"headers": [f"Authorization: Basic {base64.b64encode(user.encode()).decode()}"]}


def resident_kib(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def free_ports(count):
    return [free_port() for _ in range(count)]


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.01)
    return result


def connect(port, source="127.0.0.1"):
    client = socket.create_connection(("127.0.0.1", port), PATIENCE, (source, 0))
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return client


def request(path, method="GET", headers=(), body=b""):
    lines = [f"{method} {path} HTTP/1.1", "Host: localhost", *headers]
    lines += [f"Content-Type: {FORM}", f"Content-Length: {len(body)}"] if body else []
    return "\r\n".join([*lines, "", ""]).encode() + body


@dataclass
class Reply:
    first_byte: float  # or the close, by time.monotonic()
    status: int | None = None
    headers: dict | None = None
    body: bytes = b""
    whole: bool = False


class Replies:
    """Reads one reply after another from a connection."""

    def __init__(self, client):
        self.stream = client.makefile("rb")

    def makefile(self, mode):
        return self

    def close(self):
        """http.client calls this after each reply."""

    def __getattr__(self, name):
        return getattr(self.stream, name)

    def next(self, method="GET"):
        try:
            is_closed = not self.stream.peek(1)
        except ConnectionResetError:
            is_closed = True
        reply = Reply(time.monotonic())
        if not is_closed:
            response = http.client.HTTPResponse(self, method=method)
            response.begin()
            reply.status, reply.headers = response.status, dict(response.getheaders())
            reply.headers.pop("Date", None)
            with contextlib.suppress(http.client.IncompleteRead):
                reply.body, reply.whole = response.read(), True
        return reply


def receive(client, method="GET"):
    """Reads a reply, and closes the connection."""
    replies = Replies(client)
    with client, replies.stream:
        return replies.next(method)


def send(port, path, source="127.0.0.1", **options):
    client = connect(port, source)
    client.sendall(request(path, **options))
    return client


def fetch(port, path, method="GET", **options):
    """Returns the reply, and the seconds until any of it came."""
    start = time.monotonic()
    reply = receive(send(port, path, method=method, **options), method)
    return reply, reply.first_byte - start


class Streams:
    """An HTTP/2 connection."""

    def __init__(self, client):
        self.client, self.state = client, h2.connection.H2Connection()
        self.state.initiate_connection()

    def open(self, path, body=b"", **fields):
        number = self.state.get_next_available_stream_id()
        method = "POST" if body else "GET"
        headers = {":method": method, ":path": path, ":scheme": "https", ":authority": "localhost"}
        headers |= {"content-type": FORM, **fields}
        self.state.send_headers(number, list(headers.items()), end_stream=not body)
        if body:
            self.state.send_data(number, body, end_stream=True)
        self.flush()
        return number

    def flush(self):
        self.client.sendall(self.state.data_to_send())

    def collect(self, number):
        """The time of the stream's first frame, its status and its body."""
        first, status, body = None, None, b""
        while data := self.client.recv(1 << 16):
            for event in self.state.receive_data(data):
                is_credit = isinstance(event, h2.events.WindowUpdated)
                if is_credit or getattr(event, "stream_id", 0) != number:
                    continue
                first = first or time.monotonic()
                if isinstance(event, h2.events.ResponseReceived):
                    status = int(dict(event.headers)[b":status"])
                elif isinstance(event, h2.events.DataReceived):
                    body += event.data
                    self.state.acknowledge_received_data(event.flow_controlled_length, number)
                else:
                    return first, status, body
            self.flush()
        raise ConnectionError("closed before the stream ended")
