# SPDX-License-Identifier: MIT
"""What the tests that run `fixedtime protect` share."""

import json

from harness.support import fixedtime


def protect(folder, first, second, *words, status=0, **options):
    """The record. The policy and the report are left in `folder`."""
    files = f"--policy={folder}/policy.ini", f"--report={folder}/report.html"
    record = folder / "record.json"
    result = fixedtime(
        *("protect", *files, f"--record={record}", "--classes", first, second, *words),
        status=status,
        timeout=600,
        **options,
    )
    print(result.stderr, result.stdout, sep="")
    return json.loads(record.read_text())


def verdicts(record):
    return {observer["name"]: observer["verdict"] for observer in record["observers"]}
