# SPDX-License-Identifier: MIT
"""login_server.py PORT serial|threads: GET /USER waits 4 ms, as on a hash, for alice alone.

The first name that begins with "cold" waits long, and so does the first try of "once".
"""

import http.server
import sys
import time

slow_at_first = {"cold", "once"}


def look_up(user):
    if user[:4] in slow_at_first:
        slow_at_first.remove(user[:4])
        time.sleep(0.5)
    if user == "alice":
        time.sleep(0.004)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        look_up(self.path[1:])
        self.wfile.write(b"HTTP/1.0 401 No\r\nContent-Length: 0\r\n\r\n")


kind = http.server.HTTPServer if sys.argv[2] == "serial" else http.server.ThreadingHTTPServer
kind(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
