# SPDX-License-Identifier: MIT
"""Behind any chain of launchers, a hooked C, Python or Java program is padded or refused."""

import os
import random
import shlex
import shutil
from collections import Counter

import pytest

from bindings.programs import JAVA, SUBJECTS
from harness.hooking import BUDGET_NS, hook_policy
from harness.support import run
from hooks.compiling import compile_c

PYTHON = "/usr/bin/python3"
APP = """
import time
def check(): pass
start = time.monotonic_ns(); check(); print(time.monotonic_ns() - start)
"""
RELAY = "#include <unistd.h>\nint main(int argc, char **argv) { return execv(argv[1], argv + 1); }"

# Words that go before a command.
PREFIXES = [
    "env -i",
    "env -u LD_PRELOAD -u FIXEDTIME_POLICY -u FIXEDTIME_RUNTIMES",
    "env LD_PRELOAD=libm.so.6 PYTHONPATH=/srv JAVA_TOOL_OPTIONS=-Xss1m",
    "env -C / FIXEDTIME_POLICY=",
    "timeout -s kill 100",
    "nice -n 1",
    "setsid -w",
    "stdbuf -oL",
    "flock -s /",
    "xargs -a /dev/null",
    "setpriv --reset-env",
    "setpriv --no-new-privs",
    "perl -e '%ENV = (); exec @ARGV'",
    "perl -e '%ENV = (); exit !!system @ARGV'",
    f"{PYTHON} -ISc 'import os, sys; os.posix_spawn(sys.argv[1], sys.argv[1:], {{}}); os.wait()'",
]

# Scripts around a command line.
SCRIPTS = [
    "#!/bin/sh\nexec {}",
    "#!/bin/sh\ncd /; {}; exit $?",
    "#!/usr/bin/env bash\nexec -c {}",
    "#!/bin/bash\nexport PYTHONPATH=$PWD LD_PRELOAD=; unset ${{!FIXEDTIME_@}}; {} | cat",
    "#!/bin/sh\n({}) & wait",
]


@pytest.fixture(scope="module")
def stage(public_prefix):
    """The programs, and launchers that cannot load the helper: a static one and a setuid one."""
    folder = public_prefix / "chains"
    folder.mkdir()
    (folder / "app.py").write_text(APP)
    shutil.copy(SUBJECTS, folder)
    compile_c(folder / "static", RELAY, "-static")
    compile_c(folder / "setuid", RELAY).chmod(0o4755)
    return folder


def subject(language, stage, seeded):
    """Its hook, its command, and where among the words of its output the time stands."""
    if language == "c":
        return "libsubject.so:subject_add", [stage.parent / "bin/caller", "add"], 0
    if language == "python":
        options = seeded.choice([[], ["-I"], ["-E"], ["-S"]])
        return "python:app:check", [PYTHON, *options, stage / "app.py"], 0
    options = ["-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp", stage / SUBJECTS.name]
    return "java:Vault#check", [*JAVA, *options, "Vault"], 2


def wrap(command, script, stage, seeded):
    kind = seeded.choices(["prefix", "script", "shell", "obstacle"], [10, 5, 2, 2])[0]
    if kind == "prefix":
        first, *rest = shlex.split(seeded.choice(PREFIXES))
        return [shutil.which(first), *rest, *command]
    if kind == "shell":
        return ["/bin/sh", "-c", shlex.join(command)]
    if kind == "obstacle":
        return [str(stage / seeded.choice(["static", "setuid"])), *command]
    script.write_text(seeded.choice(SCRIPTS).format(shlex.join(command)) + "\n")
    script.chmod(0o755)
    return [str(script)]


def outcome(language, seed, stage, folder):
    seeded = random.Random(f"{language} {seed}")
    hook, command, place = subject(language, stage, seeded)
    command, length = list(map(str, command)), seeded.randint(1, 5)
    changes_user_at = seeded.randrange(3 * length)
    for link in range(length):
        command = wrap(command, folder / f"start-{seed}-{link}", stage, seeded)
        if link == changes_user_at and os.geteuid() == 0:
            nobody = ["--reuid=65534", "--regid=65534", "--clear-groups"]
            command = [shutil.which("setpriv"), *nobody, *command]
    policy = hook_policy(folder, hook)
    policy.chmod(seeded.choice([0o644, 0o644, 0o600]))
    words = [stage.parent / "bin/fixedtime", "run", "--policy", policy, "--", *command]
    result = run(*words, cwd=stage, env={"LD_LIBRARY_PATH": stage.parent / "bin"}, status=None)
    story = f"seed {seed}: {shlex.join(command)}\n{result.stdout}{result.stderr}"
    if result.stdout:
        assert int(result.stdout.split()[place]) >= BUDGET_NS, story
        return "padded"
    assert "fixedtime: " in result.stderr, story
    return "refused"


@pytest.mark.parametrize(
    ("language", "chains"),
    [
        ("c", 8),
        ("python", 6),
        ("java", 2),
        pytest.param("c", 300, marks=pytest.mark.slow),
        pytest.param("python", 200, marks=pytest.mark.slow),
        pytest.param("java", 60, marks=pytest.mark.slow),
    ],
)
def test_every_chain_is_padded_or_refused(stage, public, language, chains):
    outcomes = Counter(outcome(language, seed, stage, public) for seed in range(chains))
    print(language, dict(outcomes))
    assert outcomes["padded"] >= chains // 2


@pytest.mark.parametrize("language", ["c", "python", "java"])
def test_the_programs_are_quicker_than_the_budget_without_hooks(stage, language):
    _, command, place = subject(language, stage, random.Random(0))
    assert any(int(run(*command).stdout.split()[place]) < BUDGET_NS for _ in range(5))
