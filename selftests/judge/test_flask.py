# SPDX-License-Identifier: MIT
"""The Flask login of docs/measure.md is found, protected and measured by that page's commands."""

import json
import os
import re
import shutil

import pytest

from harness.servers import free_port
from harness.support import BUILD, ROOT, run


@pytest.mark.slow
@pytest.mark.timing
@pytest.mark.parametrize("threads", [1, 4])
def test_the_login_is_hidden_and_a_bystander_sees_no_more(tmp_path, threads):
    page = (ROOT / "docs/measure.md").read_text().partition("## A Flask login")[2]
    script = re.search(r"^```sh\n(.*?)^```", page, re.M | re.S)[1]
    script = script.replace("8000", str(free_port())).replace("--threads 4", f"--threads {threads}")
    shutil.copytree(ROOT / "examples/flask", tmp_path / "examples/flask")
    env = {"PATH": f"{BUILD}/bin:{os.environ['PATH']}"}
    print(
        run(
            "bash", "-c", f"umask 022\n{script}", env=env, cwd=tmp_path, status=None, timeout=900
        ).stdout
    )

    login, bystander = (
        json.loads((tmp_path / f"examples/flask/{name}.json").read_text())
        for name in ("login", "bystander")
    )
    assert "hook = python:app:authenticate" in login["policy"]["text"]
    assert login["before"]["verdict"] == "leak"
    assert login["bound_ns"] < 200_000
    assert bystander["bound_ns"] < 1_000_000
    assert not any("MORE than before" in note for note in bystander["notes"])
