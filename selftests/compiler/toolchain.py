# SPDX-License-Identifier: MIT
"""Compiles test programs with the plugin, by the flags that users get from pkg-config."""

import functools
import os
from pathlib import Path

from support import BUILD, run

HERE = Path(__file__).parent
LEVELS = ["-O0", "-O1", "-O2", "-O3"]
# The tree of "make BUILD=DIR LLVM_CONFIG=llvm-config-N", to test another LLVM.
PREFIX = Path(os.environ.get("FIXEDTIME_PLUGIN_BUILD", BUILD)).resolve()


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
