# SPDX-License-Identifier: MIT
"""The command's side of the table in which traced processes count and time their calls."""

import contextlib
import ctypes
import mmap
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fixedtime.errors import UserError
from fixedtime.find import naming
from fixedtime.find.function import JAVA, PYTHON, Function, needs_path
from fixedtime.launch.runtimes import jar_path
from fixedtime.measure.loop import random_order, with_progress
from fixedtime.native import decode, library_path
from fixedtime.system import layouts

SHARED_MEMORY = "/dev/shm"
COUNTED = ("calls", "ns", "raises", "waits")
PLACED = ("longest_ns", "caller", "depth")
TEXT_AT = layouts.trace.text.offset

SURVEY_SAMPLES = 5
# A function called this often in a sample, and this brief, would show only the probe's own time.
BUSY_CALLS, BRIEF_NS = 10_000, 1000
# A function that is already open as this share of the samples begin is waiting for them.
WAITING_SHARE = 0.25
SETTLE_SECONDS, SETTLE_TRIES = 0.0002, 100


class Trace:
    def __init__(
        self, command: Sequence[str], is_server: bool, inside: Sequence[str], skip: Sequence[str]
    ) -> None:
        self.command, self.is_server = command, is_server
        # Not a descriptor under /proc, which a server that has dropped capabilities cannot open.
        folder = SHARED_MEMORY if os.access(SHARED_MEMORY, os.W_OK) else None
        self.file = tempfile.NamedTemporaryFile(prefix="fixedtime-trace-", dir=folder)  # noqa: SIM115
        self.file.truncate(ctypes.sizeof(layouts.trace))
        self.memory = mmap.mmap(self.file.fileno(), 0)
        self.header = layouts.trace.from_buffer(self.memory)
        self.objects = np.frombuffer(self.header.objects, layouts.trace_object)
        self.table = np.frombuffer(self.header.functions, layouts.trace_function)
        source = b"\0" + Path(naming.__file__).read_bytes() + b"\0"
        self.memory[TEXT_AT : TEXT_AT + len(source)] = source
        self.header.inside, self.header.skip = _name_list(inside), _name_list(skip)
        self.header.python_source, self.header.text_size = 1, len(source)
        self.header.is_server = is_server
        self.too_brief = 0

    def environment(self) -> dict[str, str]:
        tracer = str(library_path("libfixedtime-trace.so"))
        if " " in tracer or ":" in tracer:
            raise UserError(f"{tracer}: LD_PRELOAD takes no space or colon; install it elsewhere")
        java: dict[str, str] = {}
        with contextlib.suppress(UserError):  # Java's part is optional
            jar = jar_path("fixedtime-trace.jar")
            java = {"FIXEDTIME_TRACE_JAVA": f"-javaagent:{jar}={jar}", "FIXEDTIME_TRACER": tracer}
        return {
            **os.environ,
            **java,
            "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {tracer}".strip(),
            "FIXEDTIME_TRACE": self.file.name,
        }

    def libraries(self) -> set[str]:
        paths = self.objects["path"][self.objects["published"] != 0]
        return {os.path.basename(self._text(path)) for path in paths}

    def programs(self) -> set[str]:
        """Those that traced processes have started."""
        return set(map(self._text, self.header.programs)) - {""}

    def node(self) -> str:
        return self._text(self.header.node)

    def is_empty(self) -> bool:
        return not self.header.function_count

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
        self.header.surveyed = 1
        live = np.flatnonzero(used["wanted"])
        self._drain()
        return live

    def collect(
        self, take: Callable[[int], object], order: NDArray[np.uint8], live: NDArray[np.intp]
    ) -> list[Function]:
        """The calls and the time of each live function in each sample."""
        counts = np.empty((len(COUNTED), len(live), len(order)))
        places = np.empty((len(PLACED), len(live), len(order)), np.float32)
        for place, index in enumerate(with_progress(order, "Tracing")):
            self.header.sample_start_ns = time.monotonic_ns()
            take(index)
            self._settle()
            for row, field in zip([*counts, *places], COUNTED + PLACED, strict=True):
                row[:, place] = self.table[field][live]
                self.table[field][live] = 0
        return [
            self._describe(int(index), *_usual_place(places[:, i]), *counts[:, i])
            for i, index in enumerate(live)
        ]

    def _used(self) -> NDArray[np.void]:
        return self.table[: self.header.function_count]

    def _drain(self) -> None:
        self._settle()
        for field in COUNTED + PLACED:
            self._used()[field] = 0

    def _settle(self) -> None:
        """A server works on after its reply, and that time belongs to the same sample."""
        stat = Path(f"/proc/{self.header.replier}/stat")
        for _ in range(SETTLE_TRIES if self.is_server else 0):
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
        self, index: int, caller: int, depth: int, *counts: NDArray[np.float64]
    ) -> Function:
        row, (calls, ns, raises, waits) = self.table[index], counts
        name = self._text(row["name"])
        function = Function(
            index=index,
            library=JAVA if "#" in name else PYTHON,
            symbol=name.lstrip(naming.UNHOOKABLE + naming.STANDARD + naming.COROUTINE),
            is_hookable=not name.startswith(naming.UNHOOKABLE),
            caller=caller - 1 if caller else None,
            depth=depth,
            replies=bool(row["replies"]),
            reads=bool(row["reads"]),
            is_coroutine=name.startswith(naming.COROUTINE),
            is_standard=name.startswith(naming.STANDARD),
            waits=bool(np.mean(waits > 0) > WAITING_SHARE),
            calls=calls,
            ns=ns,
            raises=raises,
        )
        if row["object"] == layouts.TRACE_PYTHON_OBJECT:
            return function
        owner = self.objects[row["object"]]
        path = os.path.normpath(self._text(owner["path"]))
        return replace(
            function,
            library=os.path.basename(path),
            path=path if not owner["with_command"] and needs_path(path, self.command) else "",
            in_program=bool(owner["is_program"]),
            build_id=self._text(owner["build_id"]),
            offset=int(row["offset"]),
        )


def _usual_place(rows: NDArray[np.float32]) -> tuple[int, int]:
    """The commonest caller and depth of its long calls. One stall in a brief call has one vote."""
    longest_ns, callers, depths = rows
    is_long = longest_ns >= max(float(np.median(longest_ns)), 1)
    places = zip(map(int, callers[is_long]), map(int, depths[is_long]), strict=True)
    return statistics.mode([*places, (0, 0)])


def _name_list(names: Sequence[str]) -> bytes:
    text = os.fsencode(f":{':'.join(names)}:")
    if len(text) >= (limit := layouts.trace.inside.size):
        raise UserError(f"--inside or --skip: over {limit} bytes of names; give fewer")
    return text
