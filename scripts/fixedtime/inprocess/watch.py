# SPDX-License-Identifier: MIT
"""Places python: hooks as their modules run. Runs on Python 3.9 to 3.14.

An import hook would miss a script, a plug-in loaded by path, and calls that a
module makes while it loads. But all of those start with the audit event
"exec", or with the one that lib/preload/python.c raises where C runs code. There
a hooked def is guarded in the module's code. The top level is then traced, to
guard whatever else the name comes to stand for.
"""

from __future__ import annotations

import dis
import sys

from fixedtime.inprocess import check, definitions, origins, patch
from fixedtime.inprocess.hook import MAIN, Hook, hooks, load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import CodeType, FrameType
    from typing import Any

RUN_EVENTS = {f"cpython.run_{kind}": kind for kind in ("command", "file", "module", "stdin")}
STARTS_CODE = ("exec", "fixedtime.run", "function.__new__")
MAKES_CODE = ("compile", "marshal.load", "marshal.loads")


class Watch:
    """Traces one run of a module's top level, and then gives the thread its own tracer back.

    With no `code`, it takes the next top level that the thread runs.
    """

    main_has_run = False

    def __init__(self, code: CodeType | None, hooks: list[Hook]) -> None:
        self.code, self.hooks = code, hooks
        self.own: list[Hook] = []
        self.defined: list[Hook] = []
        self.previous = sys.gettrace()
        self.frame: FrameType | None = None
        self.last_binding = sys.maxsize
        sys.settrace(self.on_call)

    def on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        if self.frame or code.co_name != "<module>" or (self.code and code is not self.code):
            return None
        self.frame = frame
        self.own = [hook for hook in self.hooks if origins.is_module(hook, frame)]
        self.hooks = [h for h in self.hooks if h in self.own or origins.adds_to_module(h, frame)]
        is_borrowed = origins.is_nameless(code) and frame.f_back
        if frame.f_globals.get("__name__") in MAIN and not is_borrowed:
            self.limit_to_bindings(code)
        self.defined = [hook for hook in self.hooks if hook.guard_definitions(code)]
        if self.hooks:
            return self.on_step
        self.stop()
        return self.previous(frame, event, argument) if self.previous else None

    def limit_to_bindings(self, code: CodeType) -> None:
        """Tracing is slow, and a script's top level lasts as long as the program."""
        self.last_binding = -1
        is_one_liner = origins.is_nameless(code)
        for hook in list(self.hooks):
            offsets = definitions.bindings(code, hook.names)
            self.last_binding = max([self.last_binding, *offsets])
            # The program's children are called __main__ too.
            if not offsets and hook.module == "__main__":
                self.hooks.remove(hook)
                if not Watch.main_has_run and not (is_one_liner and "main" not in hook.modes):
                    hook.doubt(hook.missing)
        Watch.main_has_run = True

    def on_step(self, frame: FrameType, event: str, argument: object) -> Any:
        returned = dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")
        self.apply(frame, (event == "return" and returned) or frame.f_lasti > self.last_binding)
        if event == "return" or frame.f_lasti > self.last_binding:
            self.stop()
        return frame.f_trace

    def apply(self, frame: FrameType, last_try: bool) -> None:
        module: object = patch.Namespace(frame.f_globals)
        imported = sys.modules.get(frame.f_globals.get("__name__", ""))
        # It may have a __getattr__, or have put an object of its own in its place.
        is_replaced = imported is not None and type(imported) is not type(sys)
        if last_try and (is_replaced or getattr(imported, "__dict__", None) is frame.f_globals):
            module = imported
        for hook in self.hooks:
            hook.guard_value(module, last_try and hook in self.own, hook in self.defined)

    def stop(self) -> None:
        if self.frame:
            self.frame.f_trace = None
        sys.settrace(self.previous)


def on_new_tracer() -> None:
    """A debugger that starts inside a watched module ends the watch."""
    watch = getattr(sys.gettrace(), "__self__", None)
    if isinstance(watch, Watch) and watch.frame and sys._getframe(2).f_globals is not globals():
        for hook in watch.hooks:
            is_placed = hook in watch.defined and hook.names[0] in watch.frame.f_globals
            if not hook.patched and not is_placed:
                hook.refuse("a tracer was started before its definition; start that later")
        watch.frame.f_trace = None


def may_concern(hook: Hook, code: CodeType) -> bool:
    """Only the frame knows the module's name, and there is none yet."""
    if hook.module == "__main__" and not Watch.main_has_run:
        return True
    return hook.module.rpartition(".")[2] in code.co_filename or hook.names[0] in code.co_names


def expect(code: CodeType | None) -> None:
    """Several events may announce one run."""
    waiting = getattr(sys.gettrace(), "__self__", None)
    if isinstance(waiting, Watch) and not waiting.frame:
        if waiting.code is code:
            return
        if not waiting.code:
            waiting.stop()
    likely = [hook for hook in hooks if not code or may_concern(hook, code)]
    for hook in likely:
        # Now, since nothing is traced if a tracer or an audit hook is what runs the code.
        if code and origins.is_from_its_file(hook, code):
            hook.guard_definitions(code)
    if likely:
        Watch(code, likely)


def audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "sys.settrace":
        on_new_tracer()
    elif event in STARTS_CODE and getattr(arguments[0], "co_name", "") == "<module>":
        expect(arguments[0])
    elif event in MAKES_CODE and not sys._getframe().f_back:
        # The helper sees no run that CPython has inlined, and none under deny-write-execute.
        expect(None)
    elif event == "open":
        for hook in hooks:
            origins.note_opened(hook, arguments[0])
    elif event == "import" and arguments[1]:  # only an extension module comes with its file
        for hook in hooks:
            if hook.module == arguments[0]:
                hook.refuse(check.not_python(hook))
    elif event in RUN_EVENTS:
        check.before_program(RUN_EVENTS[event], arguments[0] if arguments else "")


def start(modes: Sequence[str]) -> None:
    """A second call does nothing."""
    if hooks:
        return
    load(modes)
    for hook in hooks:
        hook.show(False)
        if hook.module != "__main__" and hook.module in sys.modules:
            hook.guard_value(sys.modules[hook.module], last_try=True)
    if hooks:
        sys.addaudithook(audit)
