# SPDX-License-Identifier: MIT
"""Tests this machine's channels, each with its control. docs/selftest.md gives the method."""
