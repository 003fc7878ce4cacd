# SPDX-License-Identifier: MIT
"""Builds the small programs that a test gives as text."""

from harness.support import run


def compile_c(output, source, *flags, compiler="cc"):
    run(compiler, "-fPIC", "-x", "c", "-", "-x", "none", *flags, "-o", output, input=source)
    return output
