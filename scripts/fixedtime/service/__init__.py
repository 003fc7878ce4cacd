# SPDX-License-Identifier: MIT
"""Protects systemd services."""
