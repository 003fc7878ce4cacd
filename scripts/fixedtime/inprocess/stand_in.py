# SPDX-License-Identifier: MIT
"""Stands in for a native function, which has no code to change."""

from __future__ import annotations

import gc
from types import CellType, FunctionType, MethodType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fixedtime.inprocess.guards import Guard


def of(function: Any, guard: Guard) -> object:
    kept = (function,)  # out of the reach of replace_copies()

    class StandIn:
        """Not a Python function, which would bind itself where a built-in one does not."""

        __wrapped__ = property(lambda self: kept[0])

        def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
            return guard._call_hooked(kept[0], args, kwargs)

        def __getattr__(self, name: str) -> Any:
            return getattr(kept[0], name)

        def __repr__(self) -> str:
            return repr(kept[0])

        def __reduce__(self) -> Any:
            return kept[0].__reduce__()

        def __deepcopy__(self, memo: object = None) -> object:
            return self

        __copy__ = __deepcopy__

    class BindingStandIn(StandIn):
        def __get__(self, instance: object, owner: object = None) -> object:
            return self if instance is None else MethodType(self, instance)

    result = BindingStandIn() if hasattr(type(function), "__get__") else StandIn()
    vars(result).update({name: getattr(function, name, None) for name in ("__module__", "__doc__")})
    return result


def replace_in_dict(holder: dict[Any, Any], old: int, new: object) -> None:
    if str(dict.get(holder, "__name__")).startswith("fixedtime."):
        return
    # A class caches its attributes, and so must be told.
    owners = gc.get_referrers(holder) if dict.__contains__(holder, "__module__") else []
    classes = [each for each in owners if issubclass(type(each), type)]
    for key in [key for key, value in dict.items(holder) if id(value) == old]:
        if classes:
            type.__setattr__(classes[0], key, new)
        else:
            dict.__setitem__(holder, key, new)


def replace_copies(function: object, new: object) -> None:
    """Reaches modules, classes, attributes, dictionaries, lists, closures and defaults."""
    old = id(function)  # a closure here would be one of the copies
    for holder in gc.get_referrers(function):
        kind = type(holder)
        if issubclass(kind, dict):
            replace_in_dict(holder, old, new)
        elif kind is list:
            holder[:] = [new if id(each) == old else each for each in holder]
        elif kind is CellType:
            holder.cell_contents = new
        elif kind is tuple:
            for user in gc.get_referrers(holder):
                if type(user) is FunctionType and user.__defaults__ is holder:
                    user.__defaults__ = tuple(new if id(each) == old else each for each in holder)
        elif kind.__dictoffset__:
            replace_in_dict(object.__getattribute__(holder, "__dict__"), old, new)
