# SPDX-License-Identifier: MIT
"""Runs a command with its intervals timed instead of padded, and collects the samples."""

import contextlib
import ctypes
import mmap
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rich.console import Console

from fixedtime.errors import UserError
from fixedtime.profile import stress
from fixedtime.system import pages

MAX_SAMPLES = 20_000_000
LOG_EVERY_S = 10
GRACE_S = 10


@dataclass(frozen=True)
class Recording:
    header: pages.ProfileHeader
    samples: NDArray[np.void]

    @property
    def kinds(self) -> list[str]:
        """Of keys, as samples["kind"] counts them from 1."""
        return [kind.value.decode() for kind in self.header.kinds[: self.header.kind_count]]


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[int], None]]:
    console = Console(stderr=True)
    started = logged = time.monotonic()

    def show(calls: int) -> None:
        nonlocal logged
        text = f"profiling: {calls:,} calls in {time.monotonic() - started:.0f} s"
        status.update(text)
        if not console.is_terminal and time.monotonic() - logged >= LOG_EVERY_S:
            logged = time.monotonic()
            print(text, file=sys.stderr)

    with console.status("profiling", refresh_per_second=2) as status:
        yield show


def _stop(child: subprocess.Popen[bytes]) -> None:
    child.terminate()
    try:
        child.wait(GRACE_S)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()


def _follow(
    child: subprocess.Popen[bytes], header: pages.ProfileHeader, is_over: Callable[[], bool]
) -> bool:
    """Waits for the command. False if it was told to stop, which is how a server's run ends."""
    try:
        with _progress() as show:
            while not is_over():
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(0.25)
                    return True
                show(header.count)
    except KeyboardInterrupt:
        pass
    finally:
        _stop(child)
    return False


def record(
    command: Sequence[str],
    environment: Mapping[str, str],
    is_over: Callable[[], bool],
    load_on_blocking: bool = False,
) -> Recording:
    """With `load_on_blocking`, every CPU is made busy as soon as calls are seen to block."""
    offset = ctypes.sizeof(pages.ProfileHeader)
    size = offset + MAX_SAMPLES * np.dtype(pages.SAMPLE).itemsize
    # Sparse. It has a name, since a server that drops capabilities cannot open our descriptors.
    with tempfile.NamedTemporaryFile(prefix="fixedtime-profile-") as file:
        file.truncate(size)
        memory = mmap.mmap(file.fileno(), size)
        header = pages.ProfileHeader.from_buffer(memory)
        header.magic = pages.PROFILE_MAGIC
        with stress.running(["cpu"] * load_on_blocking, lambda: bool(header.blocked > 1)):
            child = subprocess.Popen(command, env={**environment, "FIXEDTIME_PROFILE": file.name})
            ended = _follow(child, header, is_over)
        if ended and (status := child.returncode):
            how = (
                f"status {status}"
                if status > 0
                else f"signal {-status} ({signal.strsignal(-status)})"
            )
            raise UserError(f"{command[0]} ended with {how}, so the policy is unchanged")
    if header.count > MAX_SAMPLES:
        print(f"fixedtime: only the first {MAX_SAMPLES:,} calls were kept", file=sys.stderr)
    count = min(header.count, MAX_SAMPLES)
    return Recording(header, np.frombuffer(memory, pages.SAMPLE, count, offset))
