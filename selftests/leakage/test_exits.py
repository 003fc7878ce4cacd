# SPDX-License-Identifier: MIT
"""Each step that evens out a call's ends hides most of what a call without that step shows.

The control is a call that does not get the step: its budget is too short, or it is not an
interpreter's.
"""

import pytest

from harness.leakcheck import assert_detected, examine
from leakage.sampling import sample

pytestmark = pytest.mark.timing

SAMPLES = 1500
# Intel's return predictor falls back on another when it runs dry, which hides the work too.
FAINTEST_NS = 10
STEPS = {
    "translations": ((30_000, "plain"), (500_000, "plain")),
    "stack": ((5_000, "plain"), (20_000, "plain")),
    "code": ((5_000, "plain"), (20_000, "plain")),
    "returns": ((5_000, "plain"), (20_000, "plain")),
    "l1": ((5_000, "plain"), (5_000, "interpreted")),
    "next-begin": ((300, "plain"), (20_000, "plain")),
}


# A busy SMT sibling wipes the L1 within microseconds, so that probe needs many calls.
@pytest.mark.parametrize(
    "probe", [pytest.param(name, marks=[pytest.mark.slow] * (name == "l1")) for name in STEPS]
)
def test_the_pad_evens_out(probe):
    without, evened = STEPS[probe]
    count = SAMPLES * (50 if probe == "l1" else 1)
    control = sample("exits", probe, *without, count, processes=2)
    if probe == "returns" and abs(examine("control", *control).shift.ns) < FAINTEST_NS:
        pytest.skip("deep work leaves no trace in this CPU's prediction of returns")
    shown_ns = abs(assert_detected("without the step", *control).shift.ns)
    left = examine("with it", *sample("exits", probe, *evened, count, processes=2))
    assert abs(left.shift.ns) < shown_ns / 2
