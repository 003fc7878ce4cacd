# SPDX-License-Identifier: MIT
"""Times runs of a command."""

import argparse
import ctypes
import errno
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Iterable, Mapping, Sequence

from fixedtime.errors import UserError
from fixedtime.measure.loop import Sample, sampler
from fixedtime.measure.options import timeout_ms
from fixedtime.native import decode


class CommandDied(UserError):
    pass


class Command:
    """One class's command, ready to run."""

    def __init__(self, args: argparse.Namespace, environment: Mapping[str, str]) -> None:
        self.text = shlex.join(args.command)
        self.path = os.fsencode(find_program(args.command[0]))
        self.argv = _strings(args.command)
        self.envp = _strings(f"{key}={value}" for key, value in environment.items())
        self.input = os.fsencode(args.stdin or os.devnull)
        self.timeout_ms = timeout_ms(args)
        if args.stdin and not (os.path.isfile(args.stdin) and os.access(args.stdin, os.R_OK)):
            raise UserError(f"--stdin {args.stdin}: not a readable file; each run reads it anew")

    def sample(self) -> Sample:
        ns = ctypes.c_int64()
        status = sampler().ft_sample_command(
            self.path, self.argv, self.envp, self.input, self.timeout_ms, ctypes.byref(ns)
        )
        if status == -errno.ETIMEDOUT:
            raise UserError(f"{self.text}: not done after {self.timeout_ms} ms; raise --timeout")
        if status < 0:
            raise UserError(f"{self.text}: cannot run it: {os.strerror(-status)}")
        if os.WIFSIGNALED(status):
            cause = signal.strsignal(os.WTERMSIG(status))
            raise CommandDied(
                f"{self.text}: killed by a signal ({cause}); check that it runs alone"
            )
        return Sample(ns.value, f"exit status {os.WEXITSTATUS(status)}")


def repeat_under(prefix: list[str], variants: Sequence[argparse.Namespace], times: int) -> str:
    """Runs the classes' commands in turn, as one command after `prefix`. Returns what that said."""
    runs = "; ".join(
        f"{shlex.join([find_program(each.command[0]), *each.command[1:]])} "
        f"<{shlex.quote(each.stdin or os.devnull)} >/dev/null 2>&1"
        for each in variants
    )
    script = f"n=0; while [ $n -lt {times} ]; do {runs}; n=$((n + 1)); done"
    # The words follow the script too, since the launcher looks among them for the hooks' files.
    command = [*prefix, "/bin/sh", "-c", script, *variants[0].command]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as child:
        try:
            seconds = (len(variants) * times + 1) * timeout_ms(variants[0]) / 1000
            said = decode(child.communicate(timeout=seconds)[1])
        except subprocess.TimeoutExpired:
            raise UserError(
                f"{variants[0].command[0]}: not done in time; raise --timeout"
            ) from None
        finally:
            if child.returncode is None:
                os.killpg(child.pid, signal.SIGKILL)
    if child.returncode:
        raise UserError(said.strip().removeprefix("fixedtime: "))
    return said


def find_program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise UserError(f"{name}: no such executable; check the name, its mode and PATH")


def _strings(items: Iterable[str]) -> "ctypes.Array[ctypes.c_char_p]":
    encoded = [*map(os.fsencode, items), None]
    return (ctypes.c_char_p * len(encoded))(*encoded)
