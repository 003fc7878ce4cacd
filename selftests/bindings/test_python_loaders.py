# SPDX-License-Identifier: MIT
"""A python: hook covers its module however a server loads it, or stops the server."""

import shutil
import sysconfig
import urllib.request

import pytest

from bindings.programs import PYTHON, assert_refused, other_pythons, run_hooked, write_files
from harness.hooking import BUDGET_NS, hook_policy
from harness.servers import free_port, running
from harness.support import FIXEDTIME, run
from hooks.compiling import compile_c

HOOKS = "python:site_login:verify python:site_login:compare"
SITE = """
    import time
    from _operator import _compare_digest as compare
    def verify(user): return user == "alice"
    def application(environ, start_response):
        start = time.monotonic_ns()
        verify("bobby")
        start_response("200 OK", [])
        return [b"%d" % (time.monotonic_ns() - start)]
"""

# Prints the ways of loading whose copy of the module was not padded.
SERVER = """
    import ctypes, importlib.util, marshal, runpy, sys, types
    from timer import padded
    path = sys.argv[1]
    text = open(path).read()
    code = lambda: compile(text, path, "exec")
    api, held = ctypes.pythonapi, ctypes.py_object

    def by_spec(name):
        spec = importlib.util.spec_from_file_location(name, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return vars(module)

    def into(names, load):
        names["__builtins__"] = __builtins__
        load(names)
        return names

    def by_c(function, *arguments):
        function.restype = held
        return function(*arguments)

    WAYS = {
        "runpy": lambda: runpy.run_path(path),
        "spec": lambda: by_spec("application"),
        "spec in a package": lambda: by_spec("plugins.site_login"),
        "compiled": lambda: into({}, lambda names: exec(code(), names)),
        "text": lambda: into({}, lambda names: exec(text, names)),
        "part": lambda: into(
            {"__name__": "site_login"}, lambda names: exec(text.split("def app")[0], names)
        ),
        "function": lambda: into({}, lambda names: types.FunctionType(code(), names)()),
        "mod_wsgi": lambda: vars(
            by_c(api.PyImport_ExecCodeModuleEx, b"_mod_wsgi_1", held(code()), path.encode())
        ),
        "uwsgi": lambda: vars(by_c(api.PyImport_ExecCodeModule, b"uwsgi_file_a", held(code()))),
        "stored": lambda: into({}, lambda names: by_c(
            api.PyEval_EvalCode, held(marshal.loads(marshal.dumps(code()))), *[held(names)] * 2
        )),
    }
    for way in sys.argv[2:] or WAYS:
        names = WAYS[way]()
        try:
            padded(names["verify"], "bobby"), padded(names["compare"], "a", "b")
        except AssertionError:
            print(way)
    assert sys.gettrace() is None
"""

EMBEDDER = r"""
#include <Python.h>
int main(int argc, char **argv)
{
    Py_Initialize();
    PyImport_ExecCodeModule("embedded", Py_CompileString(argv[2], argv[1], Py_file_input));
    return !!PyRun_SimpleString("import sys; sys.path += ['.']; import embedded, timer\n"
                                "timer.padded(embedded.verify, 1)");
}
"""


@pytest.fixture
def folder(tmp_path):
    write_files(tmp_path, plugins__site_login=SITE, server=SERVER)
    return tmp_path


@pytest.mark.parametrize("version", [None, (3, 9), (3, 13)])
def test_every_way_of_loading_a_file_gives_padded_functions(folder, version):
    python = other_pythons().get(version) if version else PYTHON
    if not python:
        pytest.skip(f"pyenv has no Python {version} here")
    command = [python, "server.py", "plugins/site_login.py"]
    result = run_hooked(folder, HOOKS, *command)
    assert (result.stdout, result.stderr) == ("", "")
    assert len(run(*command, cwd=folder).stdout.splitlines()) == 10


@pytest.mark.parametrize("way", ["uwsgi", "compiled", "stored"])
def test_a_loaded_file_that_lacks_the_name_stops_the_server(folder, way):
    command = [PYTHON, "server.py", "plugins/site_login.py", way]
    result = run_hooked(folder, "python:site_login:verfiy", *command, status=2)
    assert_refused(result, "site_login defines no verfiy")


def test_another_packages_module_of_the_same_file_name_is_left_alone(folder):
    write_files(folder, site_login=SITE, plugins__init="")
    source = "import fixedtime, plugins.site_login as other, site_login as own\n"
    source += "other.verify(1), own.verify(1); print(fixedtime.Interval('test').stats().calls)"
    assert run_hooked(folder, HOOKS, PYTHON, "-c", source).stdout == "1\n"


def test_a_module_that_a_tracer_imports_is_padded(folder):
    write_files(folder, site_login=SITE)
    source = "import sys, timer; sys.setprofile(lambda *_: __import__('site_login')); abs(1)\n"
    source += "sys.setprofile(None); timer.padded(sys.modules['site_login'].verify, 1)"
    run_hooked(folder, "python:site_login:verify", PYTHON, "-c", source)


def test_a_compiled_script_is_padded(folder):
    write_files(folder, tool="import timer\ndef verify(): pass\ntimer.padded(verify)")
    run(PYTHON, "-m", "compileall", "-b", folder / "tool.py")
    run_hooked(folder, "python:tool:verify", "nice", PYTHON, "tool.pyc")


def test_a_program_that_embeds_python_and_runs_the_file_itself_is_padded(folder):
    flags = f"-I{sysconfig.get_path('include')}", f"-lpython{sysconfig.get_python_version()}"
    program = compile_c(folder / "embedder", EMBEDDER, *flags)
    source = (folder / "plugins/site_login.py").read_text()
    run_hooked(folder, "python:site_login:verify", program, "/srv/site_login.wsgi", source)


@pytest.mark.parametrize("option", ["--wsgi-file=site_login.py", "--mount=/=site_login.py"])
def test_uwsgi_pads_the_file_that_it_is_given(folder, option):
    if not shutil.which("uwsgi_python3"):
        pytest.skip("needs uwsgi-plugin-python3")
    policy, port = hook_policy(folder, "python:site_login:verify"), free_port()
    server = ["uwsgi_python3", "--die-on-term", f"--chdir={folder}/plugins", option]
    command = [FIXEDTIME, "run", "--policy", policy, "--", *server]
    with running([*command, f"--http-socket=127.0.0.1:{port}"], port):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert int(opener.open(f"http://127.0.0.1:{port}/", timeout=60).read()) >= BUDGET_NS
