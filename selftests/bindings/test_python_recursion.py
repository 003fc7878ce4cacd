# SPDX-License-Identifier: MIT
"""A protected function recurses about as deep as a plain one, and no deeper."""

import pytest

from bindings.programs import PYTHON, other_pythons, run_hooked, write_files

SOURCE = """
    import asyncio, sys
    import fixedtime
    from timer import padded

    def hooked(n): return n and 1 + hooked(n - 1)
    def even(n): return n and 1 + odd(n - 1)
    def odd(n): return n and 1 + even(n - 1)
    @fixedtime.protect("test")
    def decorated(n): return n and 1 + decorated(n - 1)
    async def awaited(n): return n and 1 + await awaited(n - 1)
    def in_loop(n): return asyncio.run(awaited(n))

    for name in sys.argv[1:]:
        function = globals()[name]
        for _ in range(2):
            assert padded(function, 900) == 900, name
            try:
                sys.exit(f"{name} went {function(1100)} deep")
            except RecursionError:
                assert sys.getrecursionlimit() == 1000
"""
HOOKS = "python:main:hooked python:main:even python:main:odd"
KINDS = ("hooked", "even", "decorated", "in_loop")


def check(folder, python):
    write_files(folder, main=SOURCE)
    run_hooked(folder, f"{HOOKS} python:main:awaited", python, "main.py", *KINDS, extra="rise = no")


def test_protection_takes_nothing_from_the_recursion_limit(tmp_path):
    check(tmp_path, PYTHON)


@pytest.mark.slow
@pytest.mark.parametrize("version", [each for each in sorted(other_pythons()) if each >= (3, 9)])
def test_nor_does_it_in_other_versions(tmp_path, version):
    check(tmp_path, other_pythons()[version])
