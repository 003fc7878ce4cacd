# SPDX-License-Identifier: MIT
"""The benchmarks that scripts/bench runs. docs/results.md gives the method and the figures."""
