# SPDX-License-Identifier: MIT
"""Drives a running caller.c."""

import os
import subprocess
import time

from harness.support import PROGRAMS

CALLER = PROGRAMS / "unit-caller"


class Caller:
    def __init__(self, policy, *prefix):
        self.process = subprocess.Popen(
            [*prefix, CALLER],
            env={**os.environ, "FIXEDTIME_POLICY": str(policy)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.errors = self.process.communicate(timeout=30)[1]

    def call(self, name, count=1, work_ns=0):
        """The shortest of the calls, in nanoseconds."""
        print(name, count, work_ns, 0, file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    @staticmethod
    def let_it_notice():
        """The library looks at its policy once a second."""
        time.sleep(1.05)
