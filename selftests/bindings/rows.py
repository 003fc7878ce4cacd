# SPDX-License-Identifier: MIT
"""The sampling loop of the Python leak tests. It prints "class,ns" rows."""

import random
import time


def sample(count, draw, work):
    """Inputs are made beforehand, and the first calls only warm up."""
    classes = [random.getrandbits(1) for _ in range(count)]
    inputs = [draw(each) for each in classes]
    times = [0] * count
    for index in [*range(min(count, 100)), *range(count)]:
        argument = inputs[index]
        start = time.perf_counter_ns()
        work(argument)
        times[index] = time.perf_counter_ns() - start
    print("class,ns", *(f"{each},{ns}" for each, ns in zip(classes, times, strict=True)), sep="\n")
