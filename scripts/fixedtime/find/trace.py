# SPDX-License-Identifier: MIT
"""The command's side of the table in which traced processes count and time their calls."""

import mmap
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fixedtime.errors import UserError
from fixedtime.measure.loop import random_order, with_progress
from fixedtime.native import decode, library_path

# As in lib/tools/trace/trace.h. The tracer refuses a table of another size.
LIST_SIZE = 1024
FUNCTION = np.dtype(
    [(name, "u8") for name in ("calls", "ns", "offset")]
    + [(name, "u4") for name in ("name", "object", "caller", "depth", "wanted", "replies")]
)
OBJECT = np.dtype(
    [(name, "u4") for name in ("path", "build_id", "first", "count", "is_program", "published")]
)
HEADER = np.dtype(
    [("inside", f"S{LIST_SIZE}"), ("skip", f"S{LIST_SIZE}")]
    + [(name, "u4") for name in ("port", "object_count", "function_count", "text_size")]
    + [("replier", "u8")]
)
MAX_OBJECTS, MAX_FUNCTIONS, TEXT_SIZE = 1024, 1 << 20, 64 << 20
FUNCTIONS_AT = HEADER.itemsize + MAX_OBJECTS * OBJECT.itemsize
TEXT_AT = FUNCTIONS_AT + MAX_FUNCTIONS * FUNCTION.itemsize

SURVEY_SAMPLES = 5
# A function called this often in a sample, and this brief, would show only the probe's own time.
BUSY_CALLS, BRIEF_NS = 10_000, 1000
SETTLE_SECONDS, SETTLE_TRIES = 0.0002, 100


@dataclass(frozen=True, eq=False)
class Function:
    index: int
    library: str  # or the program's name
    in_program: bool
    build_id: str
    offset: int
    symbol: str  # empty if stripped
    caller: int | None
    depth: int
    replies: bool
    calls: NDArray[np.float64]  # in each sample
    ns: NDArray[np.float64]

    @property
    def label(self) -> str:
        return (
            f"{self.library}:{self.symbol}" if self.symbol else f"{self.library}+{self.offset:#x}"
        )

    @property
    def hook(self) -> str | None:
        if self.symbol:
            return self.label
        return f"{self.build_id}+{self.offset:#x}" if self.build_id else None


class Trace:
    def __init__(self, port: int, inside: Sequence[str], skip: Sequence[str]) -> None:
        self.port = port
        self.fd = os.memfd_create("fixedtime-trace")
        os.ftruncate(self.fd, TEXT_AT + TEXT_SIZE)
        self.memory = mmap.mmap(self.fd, 0)
        self.header = np.frombuffer(self.memory, HEADER, 1)
        self.objects = np.frombuffer(self.memory, OBJECT, MAX_OBJECTS, HEADER.itemsize)
        self.table = np.frombuffer(self.memory, FUNCTION, MAX_FUNCTIONS, FUNCTIONS_AT)
        self.header[0] = (_name_list(inside), _name_list(skip), port, 0, 0, 1, 0)
        self.too_brief = 0

    def environment(self) -> dict[str, str]:
        tracer = str(library_path("libfixedtime-trace.so"))
        if " " in tracer or ":" in tracer:
            raise UserError(f"{tracer}: LD_PRELOAD takes no space or colon; install it elsewhere")
        return os.environ | {
            "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {tracer}".strip(),
            "FIXEDTIME_TRACE": f"/proc/{os.getpid()}/fd/{self.fd}",
        }

    def libraries(self) -> set[str]:
        paths = self.objects["path"][self.objects["published"] != 0]
        return {os.path.basename(self._text(path)) for path in paths}

    def survey(self, take: Callable[[int], object]) -> NDArray[np.intp]:
        """Runs a few samples with every probe, keeps those worth keeping, and lists them."""
        self._drain()
        for index in with_progress(random_order(SURVEY_SAMPLES), "Surveying"):
            take(index)
        self._settle()
        used = self._used()
        calls, ns = used["calls"], used["ns"]
        brief = (calls > BUSY_CALLS * 2 * SURVEY_SAMPLES) & (ns < BRIEF_NS * calls)
        self.too_brief = int(brief.sum())
        used["wanted"][brief | (calls == 0)] = 0
        live = np.flatnonzero(used["wanted"])
        self._drain()
        return live

    def collect(
        self, take: Callable[[int], object], order: NDArray[np.uint8], live: NDArray[np.intp]
    ) -> list[Function]:
        """The calls and the time of each live function in each sample."""
        counts = np.empty((2, len(live), len(order)))
        for place, index in enumerate(with_progress(order, "Tracing")):
            take(index)
            self._settle()
            for row, field in enumerate(("calls", "ns")):
                counts[row, :, place] = self.table[field][live]
                self.table[field][live] = 0
        return [self._describe(int(index), *counts[:, i]) for i, index in enumerate(live)]

    def _used(self) -> NDArray[np.void]:
        return self.table[: int(self.header["function_count"][0])]

    def _drain(self) -> None:
        self._settle()
        self._used()["calls"] = self._used()["ns"] = 0

    def _settle(self) -> None:
        """A server works on after its reply, and that time belongs to the same sample."""
        stat = Path(f"/proc/{self.header['replier'][0]}/stat")
        for _ in range(SETTLE_TRIES if self.port else 0):
            try:
                if not stat.read_bytes().rpartition(b") ")[2].startswith(b"R"):
                    return
            except OSError:  # the thread has ended
                return
            time.sleep(SETTLE_SECONDS)

    def _text(self, offset: int) -> str:
        start = TEXT_AT + int(offset)
        return decode(self.memory[start : self.memory.find(b"\0", start)])

    def _describe(
        self, index: int, calls: NDArray[np.float64], ns: NDArray[np.float64]
    ) -> Function:
        row = self.table[index]
        owner = self.objects[row["object"]]
        return Function(
            index=index,
            library=os.path.basename(self._text(owner["path"])),
            in_program=bool(owner["is_program"]),
            build_id=self._text(owner["build_id"]),
            offset=int(row["offset"]),
            symbol=self._text(row["name"]),
            caller=int(row["caller"]) - 1 if row["caller"] else None,
            depth=int(row["depth"]),
            replies=bool(row["replies"]),
            calls=calls,
            ns=ns,
        )


def _name_list(names: Sequence[str]) -> bytes:
    text = os.fsencode(f":{':'.join(names)}:")
    if len(text) >= LIST_SIZE:
        raise UserError(f"--inside or --skip: over {LIST_SIZE} bytes of names; give fewer")
    return text
