# SPDX-License-Identifier: MIT
"""Keeps the CPUs from halting during the timing tests that CI runs."""

import os
import struct
import warnings
from pathlib import Path

import pytest

# A request lasts while the file is open: the kernel's Documentation/power/pm_qos_interface.rst.
WAKE_LATENCY = Path("/dev/cpu_dma_latency")


@pytest.fixture(autouse=True)
def _cpus_awake(request):
    """A crowded host takes a millisecond to wake a halted virtual CPU, which swamps a short test.

    Slow tests give published figures, so they leave the machine as its users have it.
    """
    marks = {mark.name for mark in request.node.iter_markers()}
    if "timing" not in marks or "slow" in marks:
        yield
    elif os.access(WAKE_LATENCY, os.W_OK):
        with WAKE_LATENCY.open("r+b", buffering=0) as device:
            device.write(struct.pack("i", 0))
            yield
    else:
        warnings.warn(f"cannot write {WAKE_LATENCY}, so idle CPUs add noise", stacklevel=1)
        yield
