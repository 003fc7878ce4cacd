# SPDX-License-Identifier: MIT
"""Reads the state of the machine, the module and protected processes."""
