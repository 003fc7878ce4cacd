# SPDX-License-Identifier: MIT
"""In the guest: nginx serves TLS at the exclusive level. Prints where its workers' pages lie."""

import http.client
import json
import ssl
import struct
import sys
import tempfile
from pathlib import Path

from harness import servers
from harness.support import write_policy

POLICY = "[sign]\npreset = openssl-sign\nbudget = 20ms\nrequire = exclusive\n"
WORKERS = 2
MOST_REQUESTS = 200
# An emulated debug kernel is slow.
PATIENCE = 600


def colours_of(pid):
    """The colour of each private page that is present."""
    found = []
    with Path(f"/proc/{pid}/pagemap").open("rb", buffering=0) as pagemap:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, access = line.split()[:2]
            if access.endswith("p") and "[vvar" not in line and "[vsyscall]" not in line:
                start, end = (int(address, 16) // 4096 for address in span.split("-"))
                pagemap.seek(start * 8)
                entries = struct.iter_unpack("Q", pagemap.read((end - start) * 8))
                found += [entry % 32 for (entry,) in entries if entry >> 63]
    return found


def has_signed(pid):
    return "VmLck:\t       0 kB" not in Path(f"/proc/{pid}/status").read_text()


def fetch(site, context):
    connection = http.client.HTTPSConnection("127.0.0.1", site.tls_port, context=context)
    connection.request("GET", "/open")
    status = connection.getresponse().status
    connection.close()
    return status


def main():
    folder = Path(tempfile.mkdtemp())
    servers.nginx_root = lambda: Path(sys.argv[1])
    site = servers.nginx_site(folder, workers=WORKERS)
    # Otherwise one worker may take every connection.
    configuration = folder / "nginx.conf"
    configuration.write_text(configuration.read_text().replace(" ssl;", " ssl reuseport;"))
    context = ssl.create_default_context(cafile=site.certificate)
    with servers.serving(site, write_policy(folder, POLICY), patience=PATIENCE) as master:
        statuses, workers = [], []
        while len(statuses) < 10 or len(workers) < WORKERS or not all(map(has_signed, workers)):
            assert len(statuses) < MOST_REQUESTS, "a worker never signed"
            statuses.append(fetch(site, context))
            workers = [
                path.parent.name
                for path in Path("/proc").glob("[0-9]*/stat")
                if path.read_text().rpartition(")")[2].split()[1] == str(master.pid)
            ]
        pages = [colours_of(pid) for pid in workers]
    summary = [{"pages": len(each), "colours": sorted(set(each))} for each in pages]
    print(json.dumps({"statuses": statuses, "workers": summary}))


main()
