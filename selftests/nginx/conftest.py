# SPDX-License-Identifier: MIT
"""The functional tests run twice: with the module as it is shipped, and under the sanitizers."""

import pytest

from nginx import upstream as upstreams


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "asan"])
def sanitized(request):
    return request.param


@pytest.fixture(scope="module")
def upstream():
    with upstreams.serving() as server:
        yield server


@pytest.fixture(autouse=True)
def _upstream_forgets(request):
    """One upstream serves a module's tests, and both builds of each."""
    yield
    if upstream := request.node.funcargs.get("upstream"):
        for gate in upstream.gates.values():
            gate.set()
        upstream.gates.clear()
        upstream.arrivals.clear()
