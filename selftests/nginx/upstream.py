# SPDX-License-Identifier: MIT
"""An upstream that behaves as its query asks, over HTTP, FastCGI and uWSGI."""

import contextlib
import socketserver
import struct
import threading
import time
from collections import defaultdict
from urllib.parse import parse_qsl, urlsplit

FCGI_END_REQUEST, FCGI_PARAMS, FCGI_STDIN, FCGI_STDOUT = 3, 4, 5, 6


class Handler(socketserver.StreamRequestHandler):
    """`tag` notes the arrival, `gate` waits for the test, and `then` ends the reply.

    It sleeps for `work` before the header, and for `tail` before the last byte.
    """

    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            first = self.rfile.peek(1)[:1]
            {b"\0": self.uwsgi, b"\1": self.fastcgi, b"": tuple}.get(first, self.http)()

    def uwsgi(self):
        self.rfile.read(struct.unpack("<xHx", self.rfile.read(4))[0])
        self.wfile.write(b"HTTP/1.1 401 Unauthorized\r\n\r\nfrom uWSGI")

    def fastcgi(self):
        kind = FCGI_PARAMS
        while kind != FCGI_STDIN:
            kind, size, padding = struct.unpack(">xBxxHBx", self.rfile.read(8))
            self.rfile.read(size + padding)
        text = b"Status: 401 Unauthorized\r\n\r\nfrom FastCGI"
        for kind, data in (FCGI_STDOUT, text), (FCGI_STDOUT, b""), (FCGI_END_REQUEST, bytes(8)):
            self.wfile.write(struct.pack(">BBHHxx", 1, kind, 1, len(data)) + data)

    def http(self):
        target = urlsplit(self.rfile.readline().split()[1].decode())
        query = dict(parse_qsl(target.query))
        self.server.last_path = target.path
        body = b""
        for line in list(iter(lambda: self.rfile.readline().strip(), b"")):
            if line.lower().startswith(b"content-length:"):
                body = self.rfile.read(int(line.partition(b":")[2]))
        self.server.arrivals[query.get("tag")].append(time.monotonic())
        if "gate" in query:
            self.server.gates[query["gate"]].wait(120)
        time.sleep(float(query.get("work", 0)))

        for status in query.get("interim", "").split():
            self.wfile.write(f"HTTP/1.1 {status} Interim\r\nLink: </a.css>\r\n\r\n".encode())
        then = query.get("then")
        if then == "close":
            return
        size = int(query.get("size", 5))
        body = body or (b"0123456789" * (size // 10 + 1))[:size]
        head = f"HTTP/1.1 {query.get('status', 200)} Status\r\nContent-Type: text/html\r\n"
        head += f"X-Accel-Redirect: {query['accel']}\r\n" if "accel" in query else ""
        head += "" if then in ("eof", "stream") else f"Content-Length: {len(body)}\r\n"
        self.wfile.write(b"nonsense\0" if then == "garble" else head.encode() + b"\r\n")
        self.wfile.write(body[:-1])
        time.sleep(float(query.get("tail", 0)))
        self.wfile.write(b"" if then == "cut" else body[-1:])
        if then == "again" and self.rfile.peek(1):
            self.http()
        while then == "stream":
            self.wfile.write(body)


class Upstream(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.arrivals, self.gates = defaultdict(list), {}

    def gate(self, name):
        """Requests with `gate=NAME` wait until the event is set."""
        return self.gates.setdefault(name, threading.Event())


@contextlib.contextmanager
def serving():
    with Upstream() as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
            for gate in server.gates.values():
                gate.set()
