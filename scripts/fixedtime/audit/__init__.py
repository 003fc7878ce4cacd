# SPDX-License-Identifier: MIT
"""The verifier behind "fixedtime audit": an abstract interpreter for x86-64.

It shares nothing with the compiler plugin. From the bottom up: values, memory
and state say what is known; image and decode read the file; machine, scalar,
vector and library give instructions their effect; graph and walk follow the
control flow; verify gives the verdict.
"""
