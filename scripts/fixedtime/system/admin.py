# SPDX-License-Identifier: MIT
"""The module's status, settings and events, through libfixedtime-admin."""

import ctypes
import errno
import functools
import os
import select
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeAlias

from fixedtime import native
from fixedtime.errors import UserError
from fixedtime.system import layouts

SYSFS = Path("/sys/module/fixedtime")

FEATURES = layouts.names("FIXEDTIME_FEATURE_")

_Entry: TypeAlias = layouts.ft_admin_entry
_Visit = ctypes.CFUNCTYPE(None, ctypes.POINTER(_Entry), ctypes.c_void_p)


@dataclass(frozen=True)
class Setting:
    name: str
    value: int
    min: int
    max: int
    help: str


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(native.library_path("libfixedtime-admin.so.0")))
    library.ft_admin_error.restype = ctypes.c_char_p
    library.ft_admin_set.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint64]
    return library


def _store(tree: dict[str, Any], entry: _Entry) -> None:
    *groups, leaf = native.decode(entry.name).split(".")
    for group in groups:
        tree = tree.setdefault(group, {})
    if entry.list:
        tree[leaf] = entry.list[: entry.list_length]
    else:
        tree[leaf] = entry.value if entry.text is None else native.decode(entry.text)


def _explain(code: int) -> str:
    if code == errno.ENOENT and not SYSFS.exists():
        return 'the module is not loaded; run "modprobe fixedtime"'
    if code == errno.ENOENT:
        return "the module answers only in the host's network namespace; run this there"
    if code == errno.EPERM:
        return "the module answers only with CAP_NET_ADMIN; run this as root"
    return f"the request to the module failed: {os.strerror(code)}"


class Connection:
    """A netlink socket, for either requests or events. Every failure is a UserError."""

    def __init__(self) -> None:
        self._handle = ctypes.c_void_p()
        self._check(_library().ft_admin_open(ctypes.byref(self._handle)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        _library().ft_admin_close(self._handle)

    def _check(self, result: int) -> int:
        if result >= 0:
            return result
        said = _library().ft_admin_error(self._handle) if self._handle else b""
        raise UserError(native.decode(said) or _explain(-result))

    def _visit(self, call: Any, visitor: Callable[[_Entry], None]) -> int:
        return int(call(self._handle, _Visit(lambda entry, _: visitor(entry[0])), None))

    def status(self) -> dict[str, Any]:
        tree: dict[str, Any] = {}
        self._check(self._visit(_library().ft_admin_status, functools.partial(_store, tree)))
        tree["features"] = [name for bit, name in FEATURES.items() if tree["features"] & bit]
        tree["missing_hooks"] = tree["missing_hooks"].split()
        return tree

    def settings(self) -> dict[str, Setting]:
        found: dict[str, Setting] = {}

        def add(entry: _Entry) -> None:
            name = native.decode(entry.name)
            found[name] = Setting(
                name, entry.value, entry.min, entry.max, native.decode(entry.text)
            )

        self._check(self._visit(_library().ft_admin_settings, add))
        return found

    def set(self, name: str, value: int) -> None:
        self._check(_library().ft_admin_set(self._handle, name.encode(), value))

    def subscribe(self) -> Iterator[dict[str, Any] | None]:
        """Subscribes at once. Yields each event, and None after a quiet tenth of a second.

        A gap, where this reader fell behind, comes as an event of the kind "lost".
        """
        descriptor = self._check(_library().ft_admin_subscribe(self._handle))
        return self._events(descriptor, _instance())

    def _events(self, descriptor: int, instance: int | None) -> Iterator[dict[str, Any] | None]:
        while True:
            if not select.select([descriptor], [], [], 0.1)[0]:
                # Netlink ends a subscription in silence when its family goes.
                if _instance() != instance:
                    raise UserError("the module was unloaded; load it, and start this again")
                yield None
                continue
            event: dict[str, Any] = {}
            result = self._visit(_library().ft_admin_receive, functools.partial(_store, event))
            if result == -errno.ENOBUFS:
                event = {"kind": "lost"}
            else:
                self._check(result)
            yield event or None


def _instance() -> int | None:
    """Differs for each load of the module."""
    try:
        return SYSFS.stat().st_ino
    except FileNotFoundError:
        return None


def module_status() -> dict[str, Any] | None:
    """None without the module. If it will not answer this caller, only "error" says why."""
    if not SYSFS.exists():
        return None
    try:
        with Connection() as connection:
            return connection.status()
    except UserError as error:
        return {"error": str(error)}
