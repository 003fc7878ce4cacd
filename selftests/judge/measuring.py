# SPDX-License-Identifier: MIT
"""What the tests of `fixedtime measure` share."""

import contextlib
import http.server
import io
import json
import socketserver
import sys
import threading
from unittest import mock

from fixedtime import cli


def measure(first, second, *options, samples=5, status=3, text=False):
    """The record, or the error. It runs in this process, so it must start no server."""
    words = ["--classes", first, second, "--samples", samples, *options]
    argv = ["fixedtime", "measure", *["--json"] * (not text), *map(str, words)]
    out, err = io.StringIO(), io.StringIO()
    with mock.patch.multiple(sys, argv=argv, stdout=out, stderr=err):
        result = cli.main()
    assert status in (None, result), f"exited with {result}\n{out.getvalue()}\n{err.getvalue()}"
    if result == 2:
        assert "internal error" not in err.getvalue()
        return err.getvalue()
    return out.getvalue() if text else json.loads(out.getvalue())


@contextlib.contextmanager
def _serving(server, scheme):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"{scheme}://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def python_server(answer):
    class Handler(http.server.BaseHTTPRequestHandler):
        do_GET = do_PUT = do_POST = answer
        disable_nagle_algorithm = True

        def log_message(self, *_):
            pass

        def reply(self, status, body="", *headers):
            lines = [f"HTTP/1.0 {status} -", f"Content-Length: {len(body)}", *headers, "", body]
            self.wfile.write("\r\n".join(lines).encode())

        def body(self):
            return self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()

    return _serving(http.server.HTTPServer(("127.0.0.1", 0), Handler), "http")


def line_server(converse):
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with contextlib.suppress(ConnectionError):
                converse(self.rfile.readline, self.wfile.write)

    return _serving(socketserver.TCPServer(("127.0.0.1", 0), Handler), "tcp")
