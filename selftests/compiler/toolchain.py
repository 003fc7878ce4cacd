# SPDX-License-Identifier: MIT
"""Compiles test code by the flags that users get from pkg-config, and checks what comes out."""

import functools
import os
import re
from pathlib import Path

import pytest

from fixedtime.audit import verify
from fixedtime.audit.image import Image
from harness.support import BUILD, PROGRAMS, run

HERE = Path(__file__).parent
LEVELS = ["-O0", "-O1", "-O2", "-O3"]
# The tree of "make BUILD=DIR LLVM_CONFIG=llvm-config-N", to test another LLVM.
PREFIX = Path(os.environ.get("FIXEDTIME_PLUGIN_BUILD", BUILD)).resolve()
HAS_AVX2 = "avx2" in Path("/proc/cpuinfo").read_text().split()
needs_avx2 = pytest.mark.skipif(not HAS_AVX2, reason="this CPU has no AVX2")


@functools.cache
def pkg_config(*options):
    env = {"PKG_CONFIG_PATH": PREFIX / "lib/pkgconfig"}
    return run("pkg-config", *options, "fixedtime-clang", env=env).stdout.split()


def clang(*arguments, plugin=True, **options):
    [driver] = pkg_config("--variable=clang")
    if any(str(word).endswith(".cpp") for word in arguments):
        driver = driver.replace("clang", "clang++")
    wanted = ["--cflags"] if "-c" in arguments else ["--cflags", "--libs"]
    flags = pkg_config(*wanted) if plugin else []
    return run(driver, *flags, *arguments, **options)


def compile_error(folder, source, *flags, name="refused.c"):
    """What the compiler says about `source`, which starts at line 2."""
    (folder / name).write_text(f"#include <fixedtime.h>\n{source}\n")
    return clang("-c", *flags, name, cwd=folder, status=1).stderr


def audit(path, functions, *secrets):
    """The report on each function."""
    image, specs = Image(str(path)), [verify.Secret.parse(text) for text in secrets]
    return {name: verify.verify(image, name, specs) for name in functions}


def verdicts(reports):
    """Those that are not a pass, with the first finding of each."""
    return {
        name: (report.verdict, report.findings[0].reason, report.findings[0].instruction.text)
        for name, report in reports.items()
        if report.verdict != verify.PASS
    }


def run_memcheck(library, *functions):
    command = ["valgrind", "-q", "--error-limit=no", "--read-inline-info=no"]
    return run(*command, PROGRAMS / "memcheck-calls", library, *functions)


def memcheck(library, functions):
    """The functions in which memcheck sees a secret decide a branch or an address."""
    counts = run_memcheck(library, *functions).stdout.split()[::2]
    return {name for name, count in zip(functions, counts, strict=True) if int(count)}


def memcheck_instructions(library, function):
    """The instructions at which it sees that; "elsewhere" for those of other functions."""
    result = run_memcheck(library, function)
    listing = run("objdump", "--no-show-raw-insn", f"--disassemble={function}", library).stdout
    code = {int(at, 16): text for at, text in re.findall(r"^ +(\w+):\t(.*)", listing, re.M)}
    base = int(result.stdout.split()[1], 16) - min(code)
    places = re.findall(r"^==\d+== +at (0x\w+):", result.stderr, re.M)
    return [code.get(int(at, 16) - base, "elsewhere") for at in places]
