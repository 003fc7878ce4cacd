# SPDX-License-Identifier: MIT
"""Protection against timing and cache side channels.

    @fixedtime.protect("sign")  # the section [sign] of the policy file
    def sign(key: Key, digest: bytes) -> bytes: ...

    compare = fixedtime.Interval("compare", budget_ns=20_000)  # with no file
    with compare:
        valid = token == expected

Nothing is loaded until one of these names is used.
"""

TYPE_CHECKING = False  # type checkers take it as true, and "import typing" is slow
if TYPE_CHECKING:
    from fixedtime.binding import Error, Interval, Stats, Ticket, protect

__all__ = ["Error", "Interval", "Stats", "Ticket", "protect"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'fixedtime' has no attribute {name!r}")
        from fixedtime import binding

        return getattr(binding, name)
