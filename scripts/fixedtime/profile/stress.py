# SPDX-License-Identifier: MIT
"""Background load for profiling: the worst case of a function shows on a busy machine."""

import contextlib
import hashlib
import multiprocessing
import os
import signal
import socket
from collections.abc import Callable, Iterable, Iterator

# Larger than any last-level cache slice, so that the copies evict it.
MEMORY_BYTES = 128 << 20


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


def _work(kind: str, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for _ in KINDS[kind]():
        if os.getppid() != parent:
            return


@contextlib.contextmanager
def running(kinds: Iterable[str]) -> Iterator[list[str]]:
    """Runs the load for the length of the block. Afterwards the list names what died early."""
    context = multiprocessing.get_context("fork")
    spare_cores = max(1, len(os.sched_getaffinity(0)) - 1)
    workers = [
        context.Process(target=_work, args=(kind, os.getpid()), name=kind, daemon=True)
        for kind in kinds
        for _ in range(spare_cores if kind == "cpu" else 1)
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
