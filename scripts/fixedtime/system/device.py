# SPDX-License-Identifier: MIT
"""What /dev/fixedtime says of itself, to anyone who may open it."""

import ctypes
import fcntl
from pathlib import Path

from fixedtime.system import layouts

PATH = Path("/dev/fixedtime")

FEATURES = {
    layouts.FIXEDTIME_FEATURE_HOLD_SIGNALS: "crashes and stops are held until the deadline",
    layouts.FIXEDTIME_FEATURE_HOLD_EXITS: "exits are held until the deadline",
    layouts.FIXEDTIME_FEATURE_SLEEP: "holds sleep, and cleansing has a quota",
    layouts.FIXEDTIME_FEATURE_FAULTS: "page faults are counted",
}
FEATURE_EXCLUSIVE = layouts.FIXEDTIME_FEATURE_EXCLUSIVE


def ask(number: int, request: ctypes.Structure) -> None:
    """Has the module fill in a structure."""
    request.size = ctypes.sizeof(request)
    with PATH.open("r+b", buffering=0) as device:
        fcntl.ioctl(device, number, request)


def info() -> layouts.fixedtime_info | None:
    request = layouts.fixedtime_info()
    try:
        ask(layouts.FIXEDTIME_IOC_INFO, request)
    except OSError:
        return None
    return request
