# SPDX-License-Identifier: MIT
"""A TCP or TLS connection that knows when its bytes left and when the answer arrived.

TLS runs on memory buffers, so the client's own cryptography is never timed.
"""

import ctypes
import errno
import os
import select
import socket
import ssl
import time

from fixedtime.measure.loop import sampler

BUFFER_SIZE = 1 << 16


class Connection:
    """`queue` a request and then read: the first read sends it."""

    def __init__(self, address: tuple[str, int], timeout_ms: int) -> None:
        self.socket = socket.create_connection(address, timeout_ms / 1000)
        self.socket.setblocking(True)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sampler().ft_sample_prepare(self.socket.fileno(), timeout_ms)
        self.tls: ssl.SSLObject | None = None
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.buffer = ctypes.create_string_buffer(BUFFER_SIZE)
        self.times = (ctypes.c_int64 * 2)()

    @property
    def latest_ns(self) -> int:
        """From the latest sending to the latest arrival."""
        return max(int(self.times[1] - self.times[0]), 0)

    @property
    def sent_ns(self) -> int:
        """When the latest sending began, on a clock that all connections share."""
        return int(self.times[0])

    def start_tls(self, context: ssl.SSLContext, name: str) -> int:
        """Shakes hands, and returns how long the server took over all of its flights."""
        self.tls = context.wrap_bio(self.incoming, self.outgoing, server_hostname=name)
        earlier_flights = 0
        while True:
            try:
                self.tls.do_handshake()
                return earlier_flights + self.latest_ns
            except ssl.SSLWantReadError:
                if self.outgoing.pending:
                    earlier_flights += self.latest_ns
                self._exchange()

    def flush(self) -> None:
        """Sends, untimed, what is queued."""
        if self.outgoing.pending:
            self.socket.sendall(self.outgoing.read())

    def queue(self, request: bytes) -> None:
        self.flush()
        (self.tls or self.outgoing).write(request)

    def send(self) -> None:
        """Sends the queued request now, and leaves its reply for later."""
        data = self.outgoing.read()
        _check(sampler().ft_sample_send(self.socket.fileno(), data, len(data), self.times))

    def fileno(self) -> int:
        return self.socket.fileno()

    def is_stale(self) -> bool:
        """Whether the server has closed it, or has sent what nobody asked for."""
        return bool(self.incoming.pending or select.select([self.socket], [], [], 0)[0])

    def unasked(self, deadline: float) -> bytes:
        """What arrives, untimed, before a deadline on the monotonic clock."""
        while (data := self._take()) is None:
            self.flush()
            if not select.select([self], [], [], max(deadline - time.monotonic(), 0))[0]:
                return b""
            self._exchange()
        return data

    def read(self) -> bytes:
        """What comes next, or nothing at the end of the stream."""
        while (data := self._take()) is None:
            self._exchange()
        return data

    def _take(self) -> bytes | None:
        """What has arrived: nothing at the end of the stream, and None if more must come."""
        if not self.tls:
            return self.incoming.read() or (b"" if self.incoming.eof else None)
        try:
            return self.tls.read(BUFFER_SIZE)
        except ssl.SSLWantReadError:
            return None
        except (ssl.SSLEOFError, ssl.SSLZeroReturnError):
            return b""

    def _exchange(self) -> None:
        data = self.outgoing.read()
        while True:
            count = sampler().ft_sample_exchange(
                self.socket.fileno(), data, len(data), self.buffer, BUFFER_SIZE, self.times
            )
            if count != -errno.EINTR:
                break
            data = b""
        _check(count)
        if count:
            self.incoming.write(ctypes.string_at(self.buffer, count))
        else:
            self.incoming.write_eof()


def _check(result: int) -> None:
    if result == -errno.EAGAIN:
        raise TimeoutError
    if result < 0:
        raise OSError(-result, os.strerror(-result))
