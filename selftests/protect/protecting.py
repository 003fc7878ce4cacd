# SPDX-License-Identifier: MIT
"""What the tests that run `fixedtime protect` share."""

import json
import os
from pathlib import Path

from harness.servers import nginx_root
from harness.support import fixedtime


def protect(folder, first, second, *words, status=0, **options):
    """The record. The policy, the report and the standard error are left in `folder`."""
    files = f"--policy={folder}/policy.ini", f"--report={folder}/report.html"
    record = folder / "record.json"
    classes = "--class-lists" if isinstance(first, Path) else "--classes"
    result = fixedtime(
        *("protect", *files, f"--record={record}", classes, first, second, *words),
        status=status,
        timeout=600,
        **options,
    )
    (folder / "progress").write_text(result.stderr)
    print(result.stderr, result.stdout, sep="")
    return json.loads(record.read_text())


def path_with_nginx():
    return f"{nginx_root()}/usr/sbin:{os.environ['PATH']}"


def verdicts(record):
    return {observer["name"]: observer["verdict"] for observer in record["observers"]}
