# SPDX-License-Identifier: MIT
"""Builds the native libraries with make, and puts them into the wheel as fixedtime/lib."""

import os
import subprocess
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

BUILD = "build/wheel"


class BuildWithLibraries(build_py):  # type: ignore[misc]
    def run(self) -> None:
        super().run()
        command = ["make", "-s", f"-j{os.cpu_count() or 1}", "WERROR=", f"PYTHON={sys.executable}"]
        command += [f"BUILD={BUILD}/native", f"WHEEL_LIB={Path(self.build_lib, 'fixedtime/lib')}"]
        try:
            subprocess.run([*command, "wheel-libraries"], check=True)
        except (OSError, subprocess.CalledProcessError):
            lines = Path("scripts/deps.d/build.apt").read_text().splitlines()
            packages = " ".join(line for line in lines if not line.startswith("#"))
            sys.exit(f"fixedtime: the libraries did not build; apt install python3-dev {packages}")


class NativeDistribution(Distribution):  # type: ignore[misc]
    def has_ext_modules(self) -> bool:
        return True


setup(
    cmdclass={"build_py": BuildWithLibraries},
    distclass=NativeDistribution,
    options={"build": {"build_base": BUILD}},
)
