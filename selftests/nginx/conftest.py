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
