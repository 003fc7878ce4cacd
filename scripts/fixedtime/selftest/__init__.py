# SPDX-License-Identifier: MIT
"""Tests this machine's channels, each with its control. fixedtime-selftest(1) gives the method."""
