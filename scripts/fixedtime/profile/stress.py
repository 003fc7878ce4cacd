# SPDX-License-Identifier: MIT
"""Background load for profiling: the worst case of a function shows on a busy machine."""

import contextlib
import hashlib
import multiprocessing
import os
import signal
import socket
import time
from collections.abc import Callable, Iterable, Iterator

# Larger than any last-level cache slice, so that the copies evict it.
MEMORY_BYTES = 128 << 20
POLL_S = 0.02


def cpu() -> Iterator[None]:
    while True:
        hashlib.pbkdf2_hmac("sha512", b"", b"", 10_000)
        yield


def memory() -> Iterator[None]:
    source, target = bytearray(b"\1") * MEMORY_BYTES, bytearray(MEMORY_BYTES)
    while True:
        target[:] = source
        yield


def network() -> Iterator[None]:
    """A UDP socket that talks to itself, on loopback."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as peer:
        peer.bind(("127.0.0.1", 0))
        peer.connect(peer.getsockname())
        while True:
            peer.send(bytes(1024))
            peer.recv(1024)
            yield


KINDS: dict[str, Callable[[], Iterator[None]]] = {"cpu": cpu, "memory": memory, "network": network}


def _work(kind: str, cpus: set[int], parent: int, wanted: Callable[[], bool]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(OSError):  # the CPU has been taken away meanwhile
        os.sched_setaffinity(0, cpus)
    while os.getppid() == parent and not wanted():
        time.sleep(POLL_S)
    for _ in KINDS[kind]():
        if os.getppid() != parent:
            return


@contextlib.contextmanager
def running(kinds: Iterable[str], wanted: Callable[[], bool] = lambda: True) -> Iterator[list[str]]:
    """Runs the load from when it is `wanted` to the end of the block.

    Every CPU gets a busy process of its own, so that the command cannot find a free one.
    Afterwards the list names what died early.
    """
    context = multiprocessing.get_context("fork")
    allowed = os.sched_getaffinity(0)
    workers = [
        context.Process(
            target=_work, args=(kind, cpus, os.getpid(), wanted), name=kind, daemon=True
        )
        for kind in kinds
        for cpus in ([{each} for each in allowed] if kind == "cpu" else [allowed])
    ]
    failed: list[str] = []
    for worker in workers:
        worker.start()
    try:
        yield failed
    finally:
        failed += sorted({worker.name for worker in workers if not worker.is_alive()})
        for worker in workers:
            worker.kill()
            worker.join()
