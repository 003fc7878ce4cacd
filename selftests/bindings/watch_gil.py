# SPDX-License-Identifier: MIT
"""Prints "class,ns" rows: how long after a call another thread first saw its work begun.

The work takes 1 ms or 15 ms, which lie either side of the default switch interval.
"""

import ctypes
import sys
import threading
import time

import fixedtime

BUDGET_NS = 25_000_000
mode, count = sys.argv[1], int(sys.argv[2])
interval = fixedtime.Interval("work", budget_ns=BUDGET_NS)
started = seen = None


def work(ns):
    global started
    started = time.perf_counter_ns()
    while time.perf_counter_ns() < started + ns:
        pass


def through_ctypes(library):
    """The controls: a CDLL releases the GIL in the pad, and a PyDLL holds it there only."""
    handle = ctypes.c_void_p()
    assert library.fixed_time_lookup(b"work", ctypes.byref(handle)) == 0

    def protected(ns):
        library.fixed_time_begin(handle)
        work(ns)
        library.fixed_time_end(handle)

    return protected


def observe():
    global seen
    while True:
        if started and not seen:
            seen = time.perf_counter_ns()


protected = {
    "binding": interval(work),
    "released": through_ctypes(ctypes.CDLL("libfixedtime.so.1")),
    "held": through_ctypes(ctypes.PyDLL("libfixedtime.so.1")),
}[mode]
threading.Thread(target=observe, daemon=True).start()
print("class,ns")
for long in [0, 1] * (count // 2):
    started = None
    seen = None
    called = time.perf_counter_ns()
    protected(15_000_000 if long else 1_000_000)
    while not seen:
        time.sleep(0)
    print(f"{long},{seen - called}")
