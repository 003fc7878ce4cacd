# SPDX-License-Identifier: MIT
"""A python: hook covers a function wherever it is kept, and leaves it what it was."""

import pytest

from bindings.programs import PYTHON, other_pythons, run_hooked, write_files
from harness.support import fixedtime, run, write_policy

FRAMEWORK = """
    import functools
    from _operator import _compare_digest
    registry = {}

    class Task:
        def __init__(self, f):
            self.callback = f
            registry[f.__name__] = self
        def __call__(self, *args): return self.callback(*args)

    def route(f):
        registry[f.__name__] = f

    def logged(f):
        registry[f.__name__] = f
        def wrapper(*args): return f(*args)
        return wrapper

    class Checker:
        def __call__(self): return "instance"

    @Task
    def moved(): return "moved"
    @logged
    def buried(): return "buried"
    @Task
    def bystander(): return "bystander"

    TABLE, LIST = {"compare": _compare_digest}, [_compare_digest]
    class Holder:
        compare = _compare_digest
        def __init__(self): self.own = _compare_digest
    holder = Holder()
    def by_default(a, b, compare=_compare_digest): return compare(a, b)
"""

APP = """
    import functools
    from framework import Checker, Task, logged, route, buried, moved as renamed
    from _operator import _compare_digest as compare
    from timer import padded

    @Task
    def task(): return "task"
    @route
    def view(): return "view"
    @logged
    def wrapped(): return "wrapped"
    @padded
    def called_by_its_decorator(): pass
    instance = Checker()

    def create_app(secret):
        def login(guess): return guess == secret
        return login

    class Key:
        @functools.cached_property
        def bits(self): return 256
        def __private(self): return "private"
"""

USES = """
    import inspect, pickle
    import app, framework
    from framework import registry
    from timer import padded
    assert type(app.task) is framework.Task and app.task is registry["task"] and app.view is None
    assert padded(app.task) == padded(app.task.callback) == "task"
    assert padded(registry["view"]) == "view"
    assert padded(app.wrapped) == padded(registry["wrapped"]) == "wrapped"
    assert padded(app.renamed) == padded(registry["moved"].callback) == "moved"
    assert padded(app.buried) == padded(registry["buried"]) == "buried"
    assert padded(app.instance) == "instance" and type(app.instance) is framework.Checker
    assert padded(app.create_app("a"), "a") and not padded(app.create_app("b"), "a")
    assert padded(getattr, app.Key(), "bits") == 256 and padded(app.Key()._Key__private)
    for compare in (
        app.compare, framework.TABLE["compare"], framework.LIST[0], framework.holder.own,
        framework.holder.compare, framework.by_default, pickle.loads(pickle.dumps(app.compare)),
    ):
        assert padded(compare, "a", "a")
    assert str(inspect.signature(app.compare)) == "(a, b, /)"

    import fixedtime
    calls = lambda: fixedtime.Interval("test").stats().calls
    before = calls()
    registry["bystander"](), framework.Checker()(), app.wrapped()
    assert calls() == before + 1
    print("done")
"""
NAMES = """
    task view wrapped called_by_its_decorator renamed buried instance compare
    create_app.login Key.bits Key.__private
"""


@pytest.mark.parametrize("version", [None, (3, 9), (3, 13)])
def test_a_function_is_padded_however_it_was_stored_registered_or_re_exported(tmp_path, version):
    python = other_pythons().get(version) if version else PYTHON
    if not python:
        pytest.skip(f"pyenv has no Python {version} here")
    write_files(tmp_path, framework=FRAMEWORK, app=APP, main=USES)
    hooks = " ".join(f"python:app:{name}" for name in NAMES.split())
    assert run_hooked(tmp_path, hooks, python, "main.py").stdout == "done\n"
    assert "not padded" in run(python, "main.py", cwd=tmp_path, status=1).stderr


def test_a_function_keeps_its_source_and_can_be_pickled_by_value(tmp_path):
    write_files(
        tmp_path,
        library="def method(): return 1\n",
        main="""
        import inspect, pickle, sys, traceback
        import cloudpickle
        from library import method
        from timer import padded
        OFFSET = 1
        def check(n: int, *, step=1) -> int:
            "Its docstring."
            return OFFSET // step if n == 0 else n * check(n - 1)
        def factory(secret):
            def inner(guess): return guess == secret
            return inner

        assert inspect.getsource(check).startswith("def check(n: int, *, step=1) -> int:\\n    ")
        assert inspect.getsource(method) == "def method(): return 1\\n"
        assert inspect.getsourcefile(check) == __file__ and check.__doc__ == "Its docstring."
        assert str(inspect.signature(check)) == "(n: int, *, step=1) -> int"
        assert factory(1).__qualname__ == "factory.<locals>.inner"
        assert inspect.getclosurevars(factory(1)).nonlocals == {"secret": 1}
        try:
            check(0, step=0)
        except ZeroDivisionError:
            assert "OFFSET // step" in traceback.format_exc()
        sent = cloudpickle.dumps((check, factory(7)))
        again = pickle.loads(sent)
        assert padded(again[0], 3) == 6 and padded(again[1], 7)
        open("sent", "wb").write(sent)
        """,
    )
    hooks = "python:__main__:check python:main:factory.inner python:library:method"
    run_hooked(tmp_path, hooks, PYTHON, "main.py")
    elsewhere = "import pickle; f, g = pickle.load(open('sent', 'rb')); print(f(3), g(7))"
    assert run(PYTHON, "-c", elsewhere, cwd=tmp_path).stdout == "6 True\n"


def test_profile_takes_every_name_that_run_takes(tmp_path):
    calls = {
        "hmac:compare_digest": "hmac.compare_digest('a', 'b')",
        "posixpath:basename": "os.path.basename('a')",
        "json:loads": "json.loads('1')",
        "shop:Child.check": "shop.Child().check()",
        "shop:alias": "shop.alias()",
        "shop:exported": "shop.exported()",
        "shop:starred": "shop.starred()",
        "shop:lazy": "shop.lazy()",
        "proxy:made": "proxy.made()",
        "shop:partial": "shop.partial()",
    }
    write_files(
        tmp_path,
        shop__init="""
        import functools
        from shop.parts import exported
        from shop.stars import *
        class Base:
            def check(self): pass
        class Child(Base): pass
        alias = lambda: None
        alias()
        partial = functools.partial(max, 1, 2)
        def _lazy(): pass
        def __getattr__(name):
            if name == "lazy":
                return _lazy
            raise AttributeError(name)
        """,
        proxy="""
        import sys, types
        sys.modules[__name__] = types.SimpleNamespace(made=lambda: None)
        """,
        shop__parts="def exported(): pass",
        shop__stars="def starred(): pass",
        main="import hmac, json, os, proxy, shop\nfor _ in range(20): "
        + "; ".join([*calls.values(), "os.getppid()"]),
    )
    text = "".join(f"[s{i}]\nhook = python:{name}\n" for i, name in enumerate(calls))
    policy = write_policy(tmp_path, text + "[native]\nhook = libc.so.6:getppid\n")
    for command in ["profile", "--stress=none"], ["run"]:
        fixedtime(*command, "--policy", policy, "--", PYTHON, "main.py", cwd=tmp_path)
    assert policy.read_text().count("\nbudget = ") == len(calls) + 1
