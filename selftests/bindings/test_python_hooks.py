# SPDX-License-Identifier: MIT
"""python: hooks reach a function however it is called, or stop the program."""

import pytest

from bindings.programs import PYTHON, assert_refused, other_pythons, run_hooked, write_files
from harness.support import FIXEDTIME, fixedtime, run, write_policy

VAULT = """
    import functools, contextlib
    from hmac import compare_digest
    from timer import padded

    def check(a, /, b=2, *rest, c, d=4, **more):
        "Its docstring."
        if a < 0:
            raise ValueError("negative")
        return a, b, rest, c, d, more

    TABLE = {"check": check}

    class Base:
        def inherited(self): return "base"

    class Key(Base):
        def sign(self, __private=1): return super().inherited(), __private
        @staticmethod
        def static(): return "static"
        @classmethod
        def make(cls): return cls
        @property
        def bits(self): return 256

    @functools.lru_cache
    def cached(x): return x

    def numbers(): yield 1
    async def fetch(): yield
    @contextlib.contextmanager
    def managed(): yield
    def deferred(): return numbers()
    LIMIT = 3
"""

SCRIPT = """
    from timer import padded
    def check(x):
        return x + 1
    print(padded(check, 1))
"""


@pytest.fixture
def folder(tmp_path):
    write_files(tmp_path, vault=VAULT, script=SCRIPT)
    return tmp_path


def check_every_kind_of_callable(folder, python):
    write_files(
        folder,
        main="""
        import inspect, pickle, sys
        from vault import check, compare_digest, cached, Key, TABLE
        from timer import padded
        assert padded(check, 1, c=3) == (1, 2, (), 3, 4, {})
        assert padded(TABLE["check"], 1, 5, 6, c=3, a=7) == (1, 5, (6,), 3, 4, {"a": 7})
        assert str(padded(check, -1, c=0)) == "negative"
        assert str(inspect.signature(check)) == "(a, /, b=2, *rest, c, d=4, **more)"
        assert check.__doc__ == "Its docstring." and pickle.loads(pickle.dumps(check)) is check
        assert padded(Key().sign) == ("base", 1) and padded(Key().inherited) == "base"
        assert padded(Key().static) == "static" and padded(Key.make) is Key
        assert padded(getattr, Key(), "bits") == 256
        assert padded(cached, 1) == padded(cached, 1) == cached.cache_info().hits == 1
        assert padded(compare_digest, "a", "a")
        assert sys.gettrace() is None
        print("done")
        """,
    )
    names = "check cached compare_digest Key.sign Key.inherited Key.static Key.make Key.bits"
    hooks = " ".join(f"python:vault:{name}" for name in names.split())
    assert run_hooked(folder, hooks, python, "main.py").stdout == "done\n"
    assert "not padded" in run(python, "main.py", cwd=folder, status=1).stderr


def test_every_kind_of_callable_is_padded_and_behaves_as_before(folder):
    check_every_kind_of_callable(folder, PYTHON)


def test_other_installs_of_python_are_protected_or_refused(folder):
    pythons = other_pythons()
    if not pythons:
        pytest.skip("pyenv has no other Python here")
    for version in {min(pythons), max(pythons), (3, 9), (3, 12)} & pythons.keys():
        result = run_hooked(
            folder, "python:script:check", pythons[version], "script.py", status=None
        )
        if version < (3, 9):
            assert_refused(result, "needs CPython 3.9 or later")
        else:
            assert result.stdout == "2\n", result.stderr
            check_every_kind_of_callable(folder, pythons[version])


@pytest.mark.parametrize(
    ("module", "command"),
    [
        ("__main__", [PYTHON, "script.py"]),
        ("script", [PYTHON, "-uW", "error", "script.py"]),
        ("script", [PYTHON, "-m", "script"]),
        ("script", [PYTHON, "-c", "import script"]),
        ("script", [PYTHON, "-c", "import runpy; runpy.run_path('script.py')"]),
        ("script", ["sh", "-c", f"cd . && exec nice {PYTHON} script.py"]),
        ("__main__", [PYTHON, "-c", SCRIPT.replace("\n    ", "\n")]),
    ],
)
def test_a_function_is_padded_from_the_line_after_its_definition(folder, module, command):
    assert run_hooked(folder, f"python:{module}:check", *command).stdout == "2\n"


def test_names_bound_before_the_hook_are_covered(folder):
    write_files(
        folder,
        ring__init="from ring.a import f",
        ring__a="def f(): pass\nimport ring.b",
        ring__b="from ring.a import f as early",
        main="""
        import os, ring
        from timer import padded
        padded(ring.b.early)
        padded(os.path.ismount, "/")  # loaded before any hook
        """,
    )
    run_hooked(folder, "python:ring:f python:posixpath:ismount", PYTHON, "main.py")


def test_children_and_threads_are_protected(folder):
    write_files(
        folder,
        main="""
        import concurrent.futures as futures, multiprocessing
        from timer import padded
        def f(): return 7
        def work(): return padded(f)
        if __name__ == "__main__":
            for method in "fork", "spawn":
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.apply(work))
            print(futures.ThreadPoolExecutor().submit(work).result())
        """,
    )
    assert run_hooked(folder, "python:__main__:f", PYTHON, "main.py").stdout == "7\n7\n7\n"


def test_a_virtual_environment_and_an_existing_sitecustomize_still_work(folder):
    run(PYTHON, "-m", "venv", "--without-pip", folder / "venv")
    write_files(folder, site__sitecustomize="print('theirs')")
    script = folder / "tool"
    script.write_text(f"#!{folder}/venv/bin/python\nimport script, sys\nprint(sys.prefix)\n")
    script.chmod(0o755)
    result = run_hooked(folder, "python:script:check", script, env={"PYTHONPATH": folder / "site"})
    assert result.stdout == f"theirs\n2\n{folder}/venv\n"


@pytest.mark.parametrize(
    ("hook", "cause"),
    [
        ("python:valut:check", "finds no module valut"),
        ("python:vault:chekc", "vault defines no chekc"),
        ("python:vault:Key.sing", "vault defines no Key.sing"),
        ("python:__main__:check", "__main__ defines no check"),
        ("python:vault:numbers", "generator or coroutine"),
        ("python:vault:fetch", "generator or coroutine"),
        ("python:vault:managed", "generator or coroutine"),
        ("python:vault:Key", "it is a class"),
        ("python:vault:LIMIT", "name a function"),
        ("python:_csv:reader", "not written in Python"),
        ("python:vault", "write python:MODULE:QUALIFIED.NAME"),
    ],
)
def test_a_hook_that_cannot_be_placed_stops_the_start(folder, hook, cause):
    result = run_hooked(folder, hook, PYTHON, "-c", "print('ran')", status=2)
    assert_refused(result, cause)
    assert f"policy.ini:2: cannot hook {hook}: " in result.stderr


def test_a_late_hook_is_placed_or_refused_when_its_module_loads(folder):
    write_files(folder, plugins__late="def f(): pass")
    program = "import sys, timer; sys.path.append('plugins'); import late; timer.padded(late.f)"
    late = {"FIXEDTIME_LATE_HOOKS": 1}
    run_hooked(folder, "python:late:f", PYTHON, "-c", program, env=late)
    result = run_hooked(folder, "python:late:g", PYTHON, "-c", program, env=late, status=2)
    assert_refused(result, "late defines no g")


def test_work_that_would_escape_the_interval_is_stopped(folder):
    program = "import vault; vault.deferred()"
    result = run_hooked(folder, "python:vault:deferred", PYTHON, "-c", program, status=1)
    assert "generator or coroutine" in result.stderr

    write_files(folder, traced="import sys\nsys.settrace(None)\ndef f(): print('ran')\nf()")
    result = run_hooked(folder, "python:traced:f", PYTHON, "traced.py", status=2)
    assert_refused(result, "a tracer was started")


def test_the_check_does_not_run_the_module_and_profile_writes_a_budget(folder):
    write_files(
        folder,
        busy="open('log', 'a').write('ran')\ndef f(): sum(range(999))\nfor _ in range(2000): f()",
    )
    policy = write_policy(folder, "[busy]\nhook = python:busy:f\n")
    result = fixedtime("profile", "--policy", policy, "--", PYTHON, "-m", "busy", cwd=folder)
    assert "2,000 calls" in result.stderr and "budget = " in policy.read_text()
    assert (folder / "log").read_text() == "ran"


def test_status_shows_hooks_pending_and_then_live(folder):
    write_files(
        folder,
        main=f"""
        import os, subprocess
        def status():
            options = ["--json", "--pid", str(os.getpid())]
            subprocess.run(["{FIXEDTIME}", "status", *options], check=True)
        status()
        print("then", flush=True)
        import script
        status()
        """,
    )
    before, after = run_hooked(folder, "python:script:check", PYTHON, "main.py").stdout.split(
        "then"
    )
    assert '"python:script:check"' in before and '"pending"' in before and '"live"' not in before
    assert '"live"' in after and '"pending"' not in after
