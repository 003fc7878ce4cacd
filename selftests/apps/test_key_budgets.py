# SPDX-License-Identifier: MIT
"""The OpenSSL presets give each kind of key, and RSA's blinding, budgets of their own.

A budget that must not be spent is far longer than the test's patience.
"""

import os
import subprocess
import time

import pytest

from fixedtime import policy
from fixedtime.units import parse_time
from harness.hooking import preloaded
from harness.support import ROOT, fixedtime, run, write_policy

SIGNER = ["/usr/bin/python3", "-S", ROOT / "selftests/apps/sign_with_keys.py"]
SECTION = "[a]\npreset = openssl-sign\npreset = openssl-decrypt\n"
ENDLESS = "1000s"
RENEWS_EVERY = 32


def policy_of(folder, budget, keys="", more=""):
    lines = f"wait = sleep\nbudget = {budget}\n" + (keys and f"key_budgets = {keys}\n")
    return write_policy(folder, SECTION + lines + more)


def milliseconds(path, *calls):
    result = run(*SIGNER, *calls, env=preloaded(path))
    return [list(map(float, line.split())) for line in result.stdout.splitlines()], result.stderr


@pytest.mark.parametrize("way", ["sign", "digest", "decrypt", "rsa-decrypt"])
def test_the_first_use_and_the_renewal_add_their_budgets(tmp_path, way):
    keys = "RSA-1024 3ms, RSA-1024/renewal 80ms, RSA-1024/first-use 120ms"
    (ms,), _ = milliseconds(policy_of(tmp_path, ENDLESS, keys), f"{way}:1024:{RENEWS_EVERY + 1}")
    assert min(ms) >= 3 and ms[0] >= 123 and ms[RENEWS_EVERY] >= 83


def test_no_other_call_pays_for_a_step_or_for_another_kind(tmp_path):
    keys = f"RSA-1024 3ms, RSA-1024/first-use 1ms, RSA-1024/renewal {ENDLESS}, "
    keys += "EC-prime256v1 5ms, EC-secp256k1 40ms"
    calls = f"sign:1024:{RENEWS_EVERY}", "digest:P-256:2", "sign:secp256k1:2"
    times, _ = milliseconds(policy_of(tmp_path, ENDLESS, keys), *calls)
    assert all(min(ms) >= least for ms, least in zip(times, (3, 5, 40), strict=True))


def test_what_was_not_profiled_gets_the_sections_budget(tmp_path):
    path = policy_of(tmp_path, "60ms", "RSA-1024 3ms")
    (rsa, curve), said = milliseconds(path, f"sign:1024:{RENEWS_EVERY + 1}", "sign:P-384:2")
    assert rsa[0] >= 63 and rsa[RENEWS_EVERY] >= 63 and min(curve) >= 60
    assert said.count("has no budget for EC-secp384r1 keys") == 1


@pytest.mark.parametrize("keys", ["", "none"])
def test_one_budget_serves_every_key_without_a_word(tmp_path, keys):
    times, said = milliseconds(policy_of(tmp_path, "40ms", keys), "sign:1024:2", "sign:P-256:2")
    assert min(map(min, times)) >= 40 and "no budget" not in said


def test_inside_another_interval_the_blinding_moves_no_deadline(tmp_path):
    """Whether that interval signs at all may be its secret."""
    outer = "[outer]\nhook = libffi.so.8:ffi_call\nbudget = 5ms\nwait = sleep\n"
    path = policy_of(tmp_path, ENDLESS, f"RSA-1024 {ENDLESS}", outer)
    assert min(milliseconds(path, "sign:1024:2")[0][0]) >= 5


def test_a_hook_on_the_step_itself_leaves_one_budget(tmp_path):
    hook = "hook = libcrypto.so.3:BN_BLINDING_create_param\n"
    path = policy_of(tmp_path, "40ms", "RSA-1024 3ms", hook)
    assert min(milliseconds(path, "sign:1024:2")[0][0]) >= 40


def test_a_live_edit_reaches_a_kinds_budget(tmp_path):
    environment = {**os.environ, **preloaded(policy_of(tmp_path, "5ms"))}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [*SIGNER, "sign:P-256:1", "wait", "sign:P-256:2"]
    with subprocess.Popen(command, env=environment, **pipes) as signer:
        signer.stdout.readline()
        policy_of(tmp_path, "5ms", "EC-prime256v1 90ms")
        time.sleep(1.1)
        assert float(signer.communicate("\n")[0].split()[1]) >= 90


def test_profile_writes_each_kind_and_step_unless_told_not_to(tmp_path):
    command = ["--stress=none", "--", *SIGNER, "sign:1024:70", "digest:P-256:5"]
    path = write_policy(tmp_path, SECTION + "[b]\nhook = libcrypto.so.3:EVP_PKEY_Q_keygen\n")
    fixedtime("profile", "--policy", path, *command)
    keyed, other = policy.load(path).values()
    entries = (entry.split() for entry in keyed.get("key_budgets").split(","))
    ns = {name: parse_time(text) for name, text in entries}
    assert list(ns) == ["RSA-1024", "RSA-1024/renewal", "RSA-1024/first-use", "EC-prime256v1"]
    assert parse_time(keyed.get("budget")) >= ns["RSA-1024"] + ns["RSA-1024/renewal"]
    assert other.get("key_budgets") is None

    path = write_policy(tmp_path, SECTION + "key_budgets = none\n")
    fixedtime("profile", "--policy", path, *command)
    assert policy.load(path)["a"].get("key_budgets") == "none"
