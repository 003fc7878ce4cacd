# SPDX-License-Identifier: MIT
"""One module for each subcommand, with `configure(parser)` and `run(args) -> int`.

The module docstring is the help text. `fixedtime --help` imports them all, so
they import NumPy, SciPy, Matplotlib and Rich inside `run`.
"""
