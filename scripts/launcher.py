#!/usr/bin/python3 -I
# SPDX-License-Identifier: MIT
"""Starts the fixedtime command from the prefix that this file lies in."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "lib/fixedtime/python"))

from fixedtime.cli import main

sys.exit(main())
