# SPDX-License-Identifier: MIT
"""A python: hook of the policy: what it names, how it is placed, and how it is refused."""

from __future__ import annotations

import os
import sys

from fixedtime.inprocess import definitions, guards, patch
from fixedtime.inprocess.extension import module as _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import CodeType
    from typing import Any, NoReturn

PREFIX = "python:"
# The script runs again under the others, in multiprocessing's children and in sub-interpreters.
MAIN = ("__main__", "__mp_main__", "<fake __main__>")
EXIT_REFUSED = 2


class Hook:
    """`modes` are those of lib/preload/runtimes.c."""

    def __init__(self, section: str, text: str, place: str, modes: Sequence[str]) -> None:
        self.section, self.text, self.place, self.modes = section, text, place, modes
        self.module, _, self.qualname = text.removeprefix(PREFIX).partition(":")
        self.names = self.qualname.split(".")
        self.missing = f"{self.module} defines no {self.qualname}; check the spelling"
        self.patched: list[object] = []
        self.is_live = False
        self._guard: guards.Guard | None = None

    def say(self, message: str) -> None:
        try:  # noqa: SIM105
            os.write(2, os.fsencode(f"fixedtime: {self.place}: {message}\n"))
        except OSError:
            pass

    def refuse(self, cause: str) -> NoReturn:
        """Exits, since the program could catch an exception and carry on unprotected."""
        self.say(f"cannot hook {self.text}: {cause}")
        os._exit(EXIT_REFUSED)

    def doubt(self, cause: str) -> None:
        """Either the name is wrong, or this process is not the one that the policy means."""
        # A service's start check is such a process, and has the service's environment.
        if os.path.basename("".join(sys.argv[:1])) == "fixedtime":
            return
        if "main" in self.modes:
            self.refuse(cause)
        if "child" in self.modes:
            self.say(f"{self.text} protects nothing in process {os.getpid()}: {cause}")

    def guard(self) -> guards.Guard:
        if self._guard is None:
            try:
                # The dry run of "fixedtime profile" comes before there is a budget.
                is_idle = "no-budgets" in self.modes
                self._guard = (
                    guards.revive("") if is_idle else guards.Guard(self.section, self.text)
                )
            except _native.Error as error:
                self.refuse(error.strerror or "")
        return self._guard

    def show(self, is_live: bool) -> None:
        self.is_live = is_live
        # A new sub-interpreter must not show as pending what is live in another.
        if "check" not in self.modes and (is_live or _native.IN_MAIN_INTERPRETER):
            _native.show_hook(self.section, self.text, is_live)

    def is_file(self, path: str) -> bool:
        """Whether a file could be imported under the module's name."""
        ending = "/" + self.module.replace(".", "/")
        stems = (os.path.splitext(each(path))[0] for each in (os.path.abspath, os.path.realpath))
        return "\0" not in path and any(s.removesuffix("/__init__").endswith(ending) for s in stems)

    def is_named_by(self, names: dict[str, Any]) -> bool:
        name = names.get("__name__")
        if name in MAIN and self.module == "__main__":
            return True
        return self.module in (name, getattr(names.get("__spec__"), "name", None))

    def guard_definitions(self, code: CodeType) -> bool:
        """Returns whether the module's code has a def of this name."""
        try:
            paths = list(definitions.find(code, self.names))
            for path in paths:
                definitions.guard_at(code, path, self.guard())
        except Exception as error:
            self.refuse(str(error))
        if paths:
            self.show(True)
        return bool(paths)

    def guard_value(self, module: object, last_try: bool, has_def: bool = False) -> None:
        """Until the last try, the name may be unbound, or hold a placeholder such as None."""
        try:
            owner, value = patch.find(module, self.names)
            if not any(patch.function_behind(value) is each for each in self.patched):
                self.patched.append(patch.patch(owner, self.names[-1], value, self.guard()))
                self.show(True)
        except patch.UnboundError:
            if last_try and not has_def:
                (self.doubt if self.module == "__main__" else self.refuse)(self.missing)
        except definitions.UnfitError as error:
            if last_try and not (has_def and isinstance(error, patch.NotCallableError)):
                self.refuse(str(error))
        except Exception as error:
            self.refuse(str(error))


hooks: list[Hook] = []


def load(modes: Sequence[str]) -> None:
    # Only the main interpreter runs the command's program; any other may be unrelated to it.
    modes = [mode for mode in modes if mode != "main" or _native.IN_MAIN_INTERPRETER]
    for *texts, line in _native.list_hooks():
        section, text, path = map(os.fsdecode, texts)
        if text.startswith(PREFIX):
            hooks.append(Hook(section, text, f"{path}:{line}", modes))
