# SPDX-License-Identifier: MIT
"""nginx in front of a server that no hook fits: its configuration, and its command."""

import os
import posixpath
import re
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from fixedtime.errors import UserError
from fixedtime.measure.request import Request
from fixedtime.native import library_path

CONFIGURATION = "fixedtime-nginx.conf"
SECTION = "login"
MODULE = "ngx_http_fixedtime_module.so"
HOST = "127.0.0.1"
PORTS_TRIED = 100
TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def installed() -> tuple[str, Path]:
    """nginx, and our module for it."""
    nginx = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
    if not nginx:
        raise UserError("nginx is not installed; install it, and libnginx-mod-http-fixedtime")
    for name in f"fixedtime/{MODULE}", f"/usr/lib/nginx/modules/{MODULE}":
        try:
            return nginx, library_path(name)
        except UserError:
            continue
    raise UserError(f"{MODULE} is not installed; install libnginx-mod-http-fixedtime")


def upstream(request: Request) -> tuple[str, int]:
    """The address that answers now. Given a name, nginx would take turns among all that it has."""
    with socket.create_connection(request.origin, request.timeout_ms / 1000) as probe:
        return probe.getpeername()[0], request.origin[1]


@dataclass(frozen=True)
class Front:
    request: Request
    upstream: tuple[str, int]
    port: int
    held: str  # the start of each path whose replies are held

    @staticmethod
    def before(request: Request, address: tuple[str, int], url: str) -> "Front":
        """Holds the path of `url`, on the first free port above the server's."""
        path = os.fsdecode(unquote_to_bytes(urlsplit(url).path))
        ports = range(max(address[1] + 1, 8000), 1 << 16)[:PORTS_TRIED]
        port = next(filter(None, map(_bind, [*ports, 0])))
        return Front(request, address, port, posixpath.normpath("/" + path.lstrip("/")))

    @property
    def address(self) -> tuple[str, int]:
        return HOST, self.port

    def command(self, configuration: Path) -> list[str]:
        return [installed()[0], "-c", str(configuration), "-e", "stderr", "-g", "daemon off;"]

    def configuration(self, policy: Path, folder: Path) -> str:
        """nginx will keep its own files in `folder`."""
        host, port = self.upstream
        host = f"[{host}]" if ":" in host else host
        passing = f"proxy_pass {self.request.url.scheme}://{host}:{port};"
        locations = [f"location / {{ fixedtime {SECTION}; {passing} }}"]
        if self.held != "/":
            escaped = re.sub(rb"[^\w/-]", lambda m: b"\\x%02x" % m[0][0], os.fsencode(self.held))
            locations = [
                "# Many servers take /login/ and /LOGIN for /login, so those are held too.",
                f'location ~* "^{escaped.decode()}" {{ fixedtime {SECTION}; {passing} }}',
                f"location / {{ {passing} }}",
            ]
        temporary = _quoted(folder / "fixedtime-nginx.tmp")
        http = [
            f"fixedtime_policy {_quoted(policy)};",
            "access_log off;",
            *(f"{name}_temp_path {temporary};" for name in TEMPORARY),
            "# Nothing goes to that folder, which the workers' user may be unable to reach.",
            "client_body_buffer_size 1m;",
            "proxy_max_temp_file_size 0;",
            "proxy_http_version 1.1;",
            "proxy_set_header Host $http_host;",
            "proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;",
            "server {",
            "    # Send all clients here, and close the server's own port to them.",
            f"    listen {HOST}:{self.port};",
            *(f"    {line}" for line in locations),
            "}",
        ]
        lines = [
            f"load_module {_quoted(installed()[1])};",
            f"pid {_quoted(folder / 'fixedtime-nginx.pid')};",
            "error_log stderr;",
            "events {}",
            "http {",
            *(f"    {line}" for line in http),
            "}",
        ]
        return "\n".join(lines) + "\n"


def _bind(port: int) -> int | None:
    try:
        with socket.create_server((HOST, port)) as listener:
            return int(listener.getsockname()[1])
    except OSError:
        return None


def _quoted(path: Path) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", str(path.absolute())) + '"'
