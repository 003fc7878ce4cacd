# SPDX-License-Identifier: MIT
"""Checks what this machine can promise."""
