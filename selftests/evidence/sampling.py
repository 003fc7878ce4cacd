# SPDX-License-Identifier: MIT
"""Takes a cell's timings, in fresh processes on one CPU, beside its neighbour."""

import contextlib
import io
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evidence.cells import BESIDE, NEIGHBOURS, Cell
from evidence.subjects import BUILD, PROGRAMS, ROOT
from fixedtime import policy
from fixedtime.errors import UserError
from fixedtime.system import machine
from fixedtime.units import parse_time

FIXEDTIME = BUILD / "bin/fixedtime"
PYTHONPATH = f"{BUILD}/lib/fixedtime/python:{ROOT}/selftests"
CONTROL_SAMPLES = 100_000
PROFILE_SAMPLES = 3000

Samples = tuple[NDArray[np.uint8], NDArray[np.float64]]


@dataclass(frozen=True)
class Measured:
    unprotected: Samples
    protected: Samples
    budget_ns: float


def _on(cpu: int, command: Sequence[object]) -> list[str]:
    return ["taskset", "-c", str(cpu), *map(str, command)]


def _cpu_beside(cpu: int) -> int:
    listed = machine.read(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
    others = [*map(int, re.findall(r"\d+", listed)), *os.sched_getaffinity(0)]
    return next((other for other in others if other != cpu), cpu)


@contextlib.contextmanager
def neighbour(kind: str, cpu: int) -> Iterator[None]:
    if kind == "none":
        yield
        return
    if kind == BESIDE:
        kind, cpu = "greedy", _cpu_beside(cpu)
    with subprocess.Popen(_on(cpu, [PROGRAMS / "leakage-neighbour", *NEIGHBOURS[kind]])) as process:
        try:
            yield
            if process.poll() is not None:
                raise UserError("the neighbour ended early")
        finally:
            process.kill()


def run(command: Sequence[object], cpu: int, policy_path: Path) -> tuple[bytes, bytes]:
    """The output goes through a file, since the reader of a pipe would wake beside the subject."""
    env = {**os.environ, "FIXEDTIME_POLICY": str(policy_path), "PYTHONPATH": PYTHONPATH}
    with tempfile.TemporaryFile() as file:
        result = subprocess.run(_on(cpu, command), env=env, stdout=file, stderr=subprocess.PIPE)
        if result.returncode:
            said = result.stderr.decode(errors="replace")
            raise UserError(f"{' '.join(map(str, command))} ended with {result.returncode}\n{said}")
        file.seek(0)
        return file.read(), result.stderr


def parse(output: bytes, errors: bytes) -> Samples:
    """Reads "class,ns" rows, or the output of selftests/leakage/rows.h."""
    if output.startswith(b"class,"):
        labels, ns = np.loadtxt(io.BytesIO(output), str, delimiter=",", skiprows=1).T
        return np.unique(labels, return_inverse=True)[1].astype(np.uint8), ns.astype(float)
    classes, ticks = np.frombuffer(output, np.uint32).reshape(-1, 2).T
    return classes.astype(np.uint8), ticks / float(errors.split()[-1])


def write_policy(cell: Cell, folder: Path) -> Path:
    keys = {"hook": cell.subject.hook, "budget": f"{cell.budget_ns or 1}ns", "wait": cell.wait}
    keys["rise"] = cell.rise
    path = folder / "policy.ini"
    path.write_text("[subject]\n" + "".join(f"{k} = {v}\n" for k, v in keys.items() if v))
    path.chmod(0o644)
    return path


def measure(cell: Cell) -> Measured:
    cpu = max(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as scratch, neighbour(cell.neighbour, cpu):
        folder = Path(scratch)
        path = write_policy(cell, folder)
        plain, command = (cell.subject.command(on, folder) for on in (False, True))
        unprotected = parse(*run([*plain, min(cell.samples, CONTROL_SAMPLES)], cpu, path))
        if cell.budget_ns is None:
            profile = [FIXEDTIME, "profile", "--policy", path, "--", *command]
            run([*profile, min(cell.samples, PROFILE_SAMPLES)], cpu, path)
        if cell.subject.hook:
            command = [FIXEDTIME, "run", "--policy", path, "--", *command]
        runs = [parse(*run([*command, cell.samples], cpu, path)) for _ in range(cell.processes)]
        classes, ns = map(np.concatenate, zip(*runs, strict=True))
        budget_ns = parse_time(policy.load(path)["subject"].get("budget") or "")
        return Measured(unprotected, (classes, ns), budget_ns)
