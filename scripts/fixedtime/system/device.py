# SPDX-License-Identifier: MIT
"""What /dev/fixedtime says of itself, to anyone who may open it. See uapi/fixedtime_abi.h."""

import fcntl
import struct
from pathlib import Path
from typing import NamedTuple

PATH = Path("/dev/fixedtime")
IOC_INFO = 0xC008F700
INFO = struct.Struct("<4I4Q")

FEATURES = {
    3: "crashes and stops are held until the deadline",
    4: "exits are held until the deadline",
    5: "holds sleep, and cleansing has a quota",
    7: "page faults are counted",
}
FEATURE_EXCLUSIVE = 1 << 6


class Info(NamedTuple):
    features: int
    signal_hold_cap_ns: int
    exit_hold_cap_ns: int
    cleanse_ns: int


def info() -> Info | None:
    request = bytearray(INFO.pack(INFO.size, *[0] * 7))
    try:
        with PATH.open("r+b", buffering=0) as device:
            fcntl.ioctl(device, IOC_INFO, request)
    except OSError:
        return None
    return Info(*INFO.unpack(request)[4:])
