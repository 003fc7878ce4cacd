# SPDX-License-Identifier: MIT
"""What make and pip install works without the checkout."""

import shutil

import pytest

from bindings.programs import JAVA, PYTHON, SUBJECTS, write_files
from harness.hooking import BUDGET_NS, hook_policy
from harness.support import BUILD, ROOT, run, write_policy

BINDING = f"""
import fixedtime, timer
timer.padded(fixedtime.Interval("test", budget_ns={BUDGET_NS})(lambda: None))
print(fixedtime.__file__)
"""


def copy_checkout(folder, *left_out):
    ignore = shutil.ignore_patterns(".git", "__pycache__", "*.egg-info", *left_out)
    return shutil.copytree(ROOT, folder / "checkout", symlinks=True, ignore=ignore)


def check_command(folder, command):
    """The main job, and a hook in each runtime."""
    powm, subjects = shutil.copy(BUILD / "examples/powm", folder), shutil.copy(SUBJECTS, folder)
    policy = write_policy(folder, "[powm]\nhook = libgmp.so.10:__gmpz_powm\n")
    run(command, "profile", "--policy", policy, "--", powm, 200)
    assert "budget = " in policy.read_text()
    rows = run(command, "run", "--policy", policy, "--", powm, 200).stdout
    (folder / "rows.csv").write_text(rows)
    # The machine may be loaded, so the verdict is not the point here.
    verdict = run(command, "analyze", folder / "rows.csv", "--json", status=None)
    assert verdict.returncode != 2 and '"verdict"' in verdict.stdout

    write_files(folder, main="from timer import padded\ndef f(): pass\npadded(f)")
    policy = hook_policy(folder, "python:main:f")
    run(command, "run", "--policy", policy, "--", PYTHON, folder / "main.py")

    policy = hook_policy(folder, "java:Vault#check")
    result = run(command, "run", "--policy", policy, "--", *JAVA, "-cp", subjects, "Vault")
    assert int(result.stdout.splitlines()[1].split()[2]) >= BUDGET_NS


def test_an_installed_prefix_works_with_the_checkout_deleted(tmp_path):
    checkout, prefix = copy_checkout(tmp_path, "mypy", "go", "wheel"), tmp_path / "prefix"
    run("make", "-s", "-C", checkout, "install", f"PREFIX={prefix}", timeout=600)
    shutil.rmtree(checkout)
    check_command(tmp_path, prefix / "bin/fixedtime")

    env = {"PYTHONPATH": prefix / "lib/fixedtime/python"}
    assert run(PYTHON, "-c", BINDING, env=env, cwd=tmp_path).stdout.startswith(str(prefix))
    (jar,) = prefix.glob("share/maven-repo/fixedtime/fixedtime/*/*.jar")
    assert "padded true" in run(*JAVA, "-cp", f"{jar}:{tmp_path}/bindings.jar", "Binding").stdout


def check_pip(folder, source, *options):
    environment = folder / "venv"
    pip = [PYTHON, "-m", "pip", "--python", environment / "bin/python", "install", *options]
    run(*pip, source, env={"CFLAGS": "-O0"}, timeout=900)
    shutil.rmtree(folder / "checkout")
    check_command(folder, environment / "bin/fixedtime")
    result = run(environment / "bin/python", "-c", BINDING, cwd=folder)
    assert result.stdout.startswith(str(environment))
    assert list(environment.glob("lib/*/site-packages/fixedtime/py.typed"))


def test_pip_installs_from_a_git_url(tmp_path):
    """Debian's packages stand in for the dependencies, so that no network is needed."""
    checkout = copy_checkout(tmp_path, "build")
    git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in ("init", "add .", "commit --no-gpg-sign -m test"):
        run(*git, *words.split())
    run(PYTHON, "-m", "venv", "--without-pip", "--system-site-packages", tmp_path / "venv")
    check_pip(tmp_path, f"git+file://{checkout}", "--no-build-isolation", "--no-deps")


@pytest.mark.slow
def test_pip_installs_a_clone_and_its_dependencies(tmp_path):
    run(PYTHON, "-m", "venv", "--without-pip", tmp_path / "venv")
    check_pip(tmp_path, copy_checkout(tmp_path, "build"))


def test_make_says_what_it_leaves_out():
    plan = run("make", "-n", "-C", ROOT, "JDK=", "PYTHON=false").stdout
    assert "Left out the Java binding" in plan and "Left out the Python binding" in plan
