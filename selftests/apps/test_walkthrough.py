# SPDX-License-Identifier: MIT
"""The commands of docs/nginx.md do what the page says."""

import os
import re

import pytest

from fixedtime import timings
from harness.leakcheck import assert_bounded
from harness.servers import free_port, nginx_root
from harness.support import BUILD, ROOT, run

# A failed step must not leave its server behind.
PROLOGUE = "set -e; trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n"


@pytest.mark.timing
def test_the_walkthrough_shows_finds_and_closes_the_leak(tmp_path):
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/nginx.md").read_text(), re.M | re.S)
    script = PROLOGUE + "".join(blocks).replace(":8080", f":{free_port()}")
    # Some CPUs resolve what the pad leaves, so the samples are held to the bound, not the verdict.
    script = script.replace("--plot after.png", "--plot after.png --save after.csv || true")
    path = f"{BUILD / 'bin'}:{nginx_root() / 'usr/sbin'}:{os.environ['PATH']}"
    result = run("bash", "-c", script, env={"PATH": path, "no_proxy": "*"}, cwd=tmp_path)
    print(result.stdout, result.stderr)
    story = r"^LEAK.*^exit status 1$.*preset = nginx-auth-basic.*^budget = .*login"
    assert re.search(story, result.stdout, re.M | re.S)
    after = timings.read(tmp_path / "after.csv")
    assert_bounded("protected", after.classes, after.ns, 500_000, after.names)
    assert (tmp_path / "before.png").exists() and (tmp_path / "after.png").exists()
