# SPDX-License-Identifier: MIT
"""Traces a program to suggest which function to protect."""
