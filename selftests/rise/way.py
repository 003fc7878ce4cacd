# SPDX-License-Identifier: MIT
"""Does what ways.c does, with a function for a python: hook."""

import sys
import time


def work(ns):
    end = time.thread_time_ns() + ns
    while time.thread_time_ns() < end:
        pass


for line in sys.stdin:
    start = time.monotonic_ns()
    work(int(line))
    print(time.monotonic_ns() - start, flush=True)
