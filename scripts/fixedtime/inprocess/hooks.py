# SPDX-License-Identifier: MIT
"""Places python: hooks in the protected program. Runs on Python 3.9 and up.

An import hook would miss a script, a plug-in loaded by path, and calls that a
module makes while it loads. But all of those start with the audit event
"exec". So a hooked module's top level is traced from there, and its function
is patched on the line after its definition.
"""

from __future__ import annotations

import dis
import os
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, NoReturn

from fixedtime.binding import Error, Interval
from fixedtime.inprocess import patch
from fixedtime.inprocess.extension import module as _native

PREFIX = "python:"
MAIN = ("__main__", "__mp_main__")  # multiprocessing's children run the script as the second
EXIT_REFUSED = 2


class Hook:
    def __init__(self, section: str, text: str, policy: str, line: int) -> None:
        self.section, self.text, self.place = section, text, f"{policy}:{line}"
        self.module, _, self.qualname = text.removeprefix(PREFIX).partition(":")
        self.names = self.qualname.split(".")
        self.patched: list[object] = []

    def refuse(self, cause: str) -> NoReturn:
        """Exits, since the program could catch an exception and carry on unprotected."""
        os.write(2, os.fsencode(f"fixedtime: {self.place}: cannot hook {self.text}: {cause}\n"))
        os._exit(EXIT_REFUSED)

    def refuse_missing(self) -> NoReturn:
        self.refuse(f"{self.module} defines no {self.qualname}; check the spelling")

    def is_file(self, path: str) -> bool:
        """Whether a file could be imported under the module's name."""
        stem = os.path.splitext(os.path.abspath(path))[0].removesuffix("/__init__")
        return stem.endswith("/" + self.module.replace(".", "/"))

    def is_module(self, names: dict[str, Any]) -> bool:
        name = names.get("__name__")
        if name in MAIN and self.module == "__main__":
            return True
        if self.module in (name, getattr(names.get("__spec__"), "name", None)):
            return True
        # Another package's module may well have the same file name.
        return not names.get("__package__") and self.is_file(str(names.get("__file__")))

    def protect(self, work: Callable[..., Any]) -> Callable[..., Any]:
        protected = Interval(self.section)(work)

        def hooked(*args: Any, **kwargs: Any) -> Any:
            try:
                return protected(*args, **kwargs)
            except Error as error:  # to the caller it would look like the function's own
                os.write(2, os.fsencode(f"fixedtime: {error.strerror}\n"))
                os.abort()

        vars(hooked).update(vars(protected))
        hooked.__name__, hooked.__doc__ = protected.__name__, protected.__doc__
        return hooked

    def apply(self, module: object, last_try: bool) -> None:
        """Until the last try, the name may be unbound, or hold a placeholder such as None."""
        try:
            owner, value = patch.find(module, self.names)
            if not any(patch.function_behind(value) is each for each in self.patched):
                self.patched.append(patch.patch(owner, self.names[-1], value, self.protect))
                _native.show_hook(self.section, self.text, True)
        except AttributeError:
            if last_try:
                self.refuse_missing()
        except patch.UnfitError as error:
            if last_try:
                self.refuse(str(error))
        except Exception as error:
            self.refuse(str(getattr(error, "strerror", error)))


hooks: list[Hook] = []


def bindings(code: CodeType, name: str) -> Iterator[int]:
    """The offsets of the instructions that may bind a global."""
    for step in dis.get_instructions(code):
        stores = step.opname in ("STORE_NAME", "STORE_GLOBAL") and step.argval == name
        if stores or step.opname == "IMPORT_STAR" or step.argrepr == "INTRINSIC_IMPORT_STAR":
            yield step.offset


class Watch:
    """Traces one run of a module's top level, and then gives the thread its own tracer back."""

    def __init__(self, code: CodeType, hooks: list[Hook]) -> None:
        self.code, self.hooks = code, hooks
        self.previous = sys.gettrace()
        self.frame: FrameType | None = None
        self.last_binding = sys.maxsize
        sys.settrace(self.on_call)

    def on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        if self.frame or frame.f_code is not self.code:
            return None
        self.frame = frame
        # exec() and eval() of a string borrow a module's globals, and define none of it.
        borrowed = self.code.co_filename.startswith("<string") and frame.f_back
        self.hooks = [h for h in self.hooks if h.is_module(frame.f_globals) and not borrowed]
        if frame.f_globals.get("__name__") in MAIN:
            # Tracing is slow, and a script's top level lasts as long as the program.
            offsets = {hook: list(bindings(self.code, hook.names[0])) for hook in self.hooks}
            # The program's children are called __main__ too.
            self.hooks = [hook for hook in self.hooks if offsets[hook] or hook.module != "__main__"]
            self.last_binding = max((at for each in offsets.values() for at in each), default=-1)
        if self.hooks:
            return self.on_step
        self.stop()
        return self.previous(frame, event, argument) if self.previous else None

    def on_step(self, frame: FrameType, event: str, argument: object) -> Any:
        returned = dis.opname[self.code.co_code[frame.f_lasti]].startswith("RETURN")
        self.apply(frame, (event == "return" and returned) or frame.f_lasti > self.last_binding)
        if event == "return" or frame.f_lasti > self.last_binding:
            self.stop()
        return frame.f_trace

    def apply(self, frame: FrameType, last_try: bool) -> None:
        module: object = patch.Namespace(frame.f_globals)
        imported = sys.modules.get(frame.f_globals.get("__name__", ""))
        if last_try and getattr(imported, "__dict__", None) is frame.f_globals:
            module = imported  # which may have a __getattr__
        for hook in self.hooks:
            hook.apply(module, last_try)

    def stop(self) -> None:
        if self.frame:
            self.frame.f_trace = None
        sys.settrace(self.previous)


def on_new_tracer() -> None:
    """A debugger that starts inside a watched module ends the watch."""
    watch = getattr(sys.gettrace(), "__self__", None)
    if isinstance(watch, Watch) and watch.frame and sys._getframe(2).f_globals is not globals():
        for hook in watch.hooks:
            if not hook.patched:
                hook.refuse("a tracer was started before its definition; start that later")
        watch.frame.f_trace = None


def audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "sys.settrace":
        on_new_tracer()
    elif event == "exec" and getattr(code := arguments[0], "co_name", "") == "<module>":
        # Only the frame knows the module's name, and there is none yet.
        likely = [
            hook
            for hook in hooks
            if hook.module.rpartition(".")[2] in code.co_filename or hook.names[0] in code.co_names
        ]
        if likely:
            Watch(code, likely)


def start() -> None:
    for section, text, path, line in _native.list_hooks():
        if text.startswith(PREFIX.encode()):
            hooks.append(Hook(os.fsdecode(section), os.fsdecode(text), os.fsdecode(path), line))
    for hook in hooks:
        _native.show_hook(hook.section, hook.text, False)
        if hook.module != "__main__" and hook.module in sys.modules:
            hook.apply(sys.modules[hook.module], last_try=True)
    if hooks:
        sys.addaudithook(audit)
