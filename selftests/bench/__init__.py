# SPDX-License-Identifier: MIT
"""The benchmarks that scripts/bench runs. docs/performance.md gives the method and the figures."""
