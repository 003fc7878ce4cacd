# SPDX-License-Identifier: MIT
"""The policy reader under ASan and UBSan, on mutations of a policy that has every key."""

import pytest

from fixedtime import policy
from harness.support import PROGRAMS, run, write_policy

EVERY_KEY = """\
\ufeff[a] ; one
  hook = lib.so:f@V1 # two\r
preset = crypt
skip = arg2 == NULL
length = arg3
budget = 1.5 µs
per_unit = 2ns
penalty = 1ms
refill = 0.1s
max_overtimes = 7
wait = sleep
require = isolation
blocking = refuse
cleanse = eager
pin = call
reload = no
profiled_cpu = x
profiled_builds = 00
[b]
mode = warm
budget = 2us
warm_budget = 1us
[c]
mode = transactional
budget = 1s
attempts = 3
arena = 64
[d]
mode = constant-trace
budget = 1s
watchdog = 2s
"""


@pytest.mark.parametrize(
    "limit", ["-runs=50000", pytest.param("-max_total_time=600", marks=pytest.mark.slow)]
)
def test_any_text_is_read_or_refused_with_its_line(tmp_path, limit):
    assert list(policy.load(write_policy(tmp_path, EVERY_KEY))) == list("abcd")
    # Clang 14's sanitizers crash at random on kernels with wide address randomisation.
    fuzzer = ["setarch", "-R", PROGRAMS / "fuzz-policy", "-seed=1", "-max_len=5000"]
    summary = run(*fuzzer, limit, ".", cwd=tmp_path, timeout=1800).stderr.splitlines()[-1]
    print(summary)
    assert summary.startswith("Done")
