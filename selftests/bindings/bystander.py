# SPDX-License-Identifier: MIT
"""Prints "class,ns" rows: when a bystander that falls due 1 ms into a call got to run.

Usage: bystander.py none|held|binding|absorb WORK threads|asyncio BUDGET_NS COUNT [prompt]
"none" also serves under a hook on login(). A prompt bystander waits for the GIL alone: it
shares the work's CPU, and takes it at once.
"""

import asyncio
import ctypes
import hashlib
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import fixedtime

mode, kind, observer, budget_ns, count = *sys.argv[1:4], *map(int, sys.argv[4:6])


def hold(ns):
    start = time.perf_counter_ns()
    while time.perf_counter_ns() < start + ns:
        pass


def release():
    hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 10_000)


WORKS = {
    "releases": (lambda: None, release),
    "blocks": (lambda: None, lambda: time.sleep(0.004)),
    "holds": (lambda: None, lambda: hold(4_000_000)),
    "both": (lambda: hold(3_000_000), release),
}


def login(which):
    global started
    started = time.perf_counter_ns()
    WORKS[kind][which]()


def under_a_pad_that_holds(which):
    """The control: a PyDLL keeps the GIL in its calls, whatever the work has done."""
    library, handle = ctypes.PyDLL("libfixedtime.so.1"), ctypes.c_void_p()
    library.fixed_time_lookup(b"login", ctypes.byref(handle))
    library.fixed_time_begin(handle)
    login(which)
    library.fixed_time_end(handle)


protected = login
if mode != "none":
    stalls = "absorb" if mode == "absorb" else None
    interval = fixedtime.Interval("login", budget_ns=budget_ns, wait="sleep", stalls=stalls)
    protected = under_a_pad_that_holds if mode == "held" else interval(login)
called = started = None


def serve(which):
    global called
    called = time.perf_counter_ns()
    protected(which)


def early():
    return not started or time.perf_counter_ns() < started + 1_000_000


async def main():
    global started
    print("class,ns")
    for which in [0, 1] * (count // 2):
        started = None
        call = pool.submit(serve, which)
        while early():
            time.sleep(0.0005) if observer == "threads" else await asyncio.sleep(0.0005)
        print(f"{which},{time.perf_counter_ns() - called}")
        call.result()


pool = ThreadPoolExecutor(1)
if "prompt" in sys.argv:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    pool.submit(os.sched_setscheduler, 0, os.SCHED_IDLE, os.sched_param(0)).result()
asyncio.run(main())
