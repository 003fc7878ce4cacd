# SPDX-License-Identifier: MIT
"""`fixedtime doctor` reports the conditions of exclusive as the library sees them."""

import json
import os

from fixedtime.doctor import exclusive
from harness.support import FIXEDTIME, run


def test_a_limit_that_the_library_refuses_is_reported_with_its_mend():
    powerless = ["setpriv", "--bounding-set=-ipc_lock,-sys_nice"] if os.geteuid() == 0 else []
    limits = ["prlimit", "--rtprio=0", "--memlock=65536"]
    report = json.loads(run(*limits, *powerless, FIXEDTIME, "doctor", "--json").stdout)
    found = {check["name"]: check for check in report["checks"]}
    assert found["memory lock"]["detail"] == "RLIMIT_MEMLOCK is only 64 KiB"
    assert not found["priority"]["ok"] and "LimitRTPRIO" in found["priority"]["mend"][0]


def test_the_library_knows_every_condition_and_trying_them_leaves_the_thread_as_it_was():
    before = os.sched_getaffinity(0), os.sched_getscheduler(0)
    assert not [check for check in exclusive.run_all() if "is no condition" in check.detail]
    assert (os.sched_getaffinity(0), os.sched_getscheduler(0) & ~os.SCHED_RESET_ON_FORK) == before
