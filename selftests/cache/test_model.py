# SPDX-License-Identifier: MIT
"""In the cache model, the observer sees which line was read only while the defence is off."""

import pytest

from cache.modelled import ROUNDS, Pair, run_guest
from harness.support import PROGRAMS, run

pytestmark = pytest.mark.guest


@pytest.mark.parametrize("rounds", [120, pytest.param(ROUNDS, marks=pytest.mark.slow)])
def test_cleansing_closes_the_channel_between_users_of_one_core(tmp_path, rounds):
    """Modelling a cleanse is what costs, so the controls always get every round."""
    seen = run_guest(
        tmp_path,
        Pair("module", "plain", "bob", "after", rounds),
        Pair("module, preempted", "plain", "bob", "preempting", rounds),
        Pair("module, same user", "plain", "alice", "after"),
        Pair("module, same user, eager", "eager", "alice", "after", rounds),
        "rmmod fixedtime",
        Pair("no module", "plain", "bob", "after"),
        Pair("no module, preempted", "plain", "bob", "preempting"),
        Pair("no module, same user, eager", "eager", "alice", "after", rounds),
        options=["--icount", "--memory", 256],
    )
    seen["no module"].assert_told_apart()
    seen["module"].assert_chance()

    seen["no module, preempted"].assert_told_apart()
    seen["module, preempted"].assert_chance()

    # The module is loaded here too, so it is the cleanse that blinds the observer above.
    seen["module, same user"].assert_told_apart()
    seen["module, same user, eager"].assert_chance()
    seen["no module, same user, eager"].assert_chance()


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["6.1", "6.12", "newest", "debug"])
def test_colouring_closes_the_channel_between_cores(tmp_path, kernel):
    memory = 384 if kernel == "debug" else 256
    seen = run_guest(
        tmp_path,
        Pair("cleansing alone", "plain", "bob", "other-core"),
        Pair("coloured", "exclusive", "bob", "other-core"),
        options=["--kernel", kernel, "--memory", memory, "--param", "reserve_colours=4"],
    )
    seen["cleansing alone"].assert_told_apart()
    seen["coloured"].assert_chance()


def test_the_plugin_refuses_to_run_without_a_file_for_its_results():
    plugin = PROGRAMS / "cache-model.so"
    qemu = run(
        "qemu-system-x86_64",
        "-machine",
        "none",
        "-display",
        "none",
        "-plugin",
        plugin,
        status=1,
        timeout=30,
    )
    assert "write cache-model.so,out=FILE" in qemu.stderr
