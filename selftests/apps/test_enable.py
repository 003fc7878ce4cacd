# SPDX-License-Identifier: MIT
"""`fixedtime enable` and `disable`, which one guest boot tries against real systemd."""

import pytest

from fixedtime import dropin, systemd
from fixedtime.errors import UserError
from servers import nginx_root
from support import ROOT, run


@pytest.mark.guest
@pytest.mark.slow
def test_services_are_protected_confirmed_and_rolled_back_under_real_systemd():
    guest = ["selftests/apps/under-systemd", nginx_root(), "selftests/apps/enable-scenarios"]
    result = run(ROOT / "scripts/vm", "--", *guest, timeout=1000, cwd=ROOT)
    print(result.stdout)
    assert result.stdout.endswith("all scenarios passed\n")


def test_a_sandbox_is_widened_only_where_it_exists_and_as_far_as_the_level_needs():
    def settings(exclusive, **properties):
        service = systemd.Service({"DevicePolicy": ["auto"]} | properties)
        return "\n".join(dropin.access(service, exclusive))

    assert "DeviceAllow" not in settings(True) and "SystemCallFilter" not in settings(True)
    assert "DeviceAllow=/dev/fixedtime rw" in settings(False, DevicePolicy=["closed"])
    assert "mlockall" not in settings(False, SystemCallFilter=["read"])
    assert "mlockall" in settings(True, SystemCallFilter=["read"])


def test_text_stays_text_in_a_unit_file():
    assert systemd.quote('a "b"\n%h\\é') == r'"a \x22b\x22\x0a%%h\x5c\xc3\xa9"'
    assert systemd.quote_command(["/a b", "$HOME", ";"], "+") == '"+/a b" "$$HOME" ";"'


@pytest.mark.parametrize("name", ["../nginx", "-H", "a b", "nginx*", ""])
def test_a_name_that_is_no_unit_is_refused(name):
    with pytest.raises(UserError, match="not the name of a unit"):
        systemd.service_name(name)
