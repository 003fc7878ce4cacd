# SPDX-License-Identifier: MIT
"""The OpenSSL presets pad every use of a private key, and no MAC.

A budget that must not be spent is far longer than the test's patience.
"""

from pathlib import Path

from harness.hooking import BUDGET_NS, preloaded
from harness.support import run, write_policy

CALLS = ["/usr/bin/python3", "-S", Path(__file__).with_name("openssl_calls.py")]
SIGNATURES = ["RSA_private_encrypt", "RSA_sign", "ECDSA_sign", "ECDSA_do_sign", "ED25519"]
ENDLESS = "1000s"


def shortest_ns(folder, preset, budget, *calls, more=""):
    policy = write_policy(
        folder, f"[a]\npreset = {preset}\nwait = sleep\nbudget = {budget}\n{more}"
    )
    lines = run(*CALLS, *calls, env=preloaded(policy)).stdout.split()
    assert len(lines) == len(calls)
    return min(map(int, lines))


def test_the_older_signing_calls_and_decapsulation_are_padded(tmp_path):
    assert shortest_ns(tmp_path, "openssl-sign", f"{BUDGET_NS}ns", *SIGNATURES) >= BUDGET_NS
    assert shortest_ns(tmp_path, "openssl-decrypt", f"{BUDGET_NS}ns", "decapsulate") >= BUDGET_NS


def test_the_older_calls_get_the_budget_of_their_kind_of_key(tmp_path):
    kinds = "key_budgets = RSA-1024 20ms, RSA-1024/first-use 1ms, EC-prime256v1 20ms\n"
    assert shortest_ns(tmp_path, "openssl-sign", ENDLESS, *SIGNATURES[:4], more=kinds) >= 20e6


def test_a_mac_is_not_padded(tmp_path):
    assert shortest_ns(tmp_path, "openssl-sign", ENDLESS, "HMAC", "POLY1305", "SIPHASH") < 100e9


def test_a_function_with_a_section_of_its_own_keeps_it(tmp_path):
    own = "[own]\nhook = libcrypto.so.3:RSA_sign\nwait = sleep\nbudget = 60ms\n"
    assert shortest_ns(tmp_path, "openssl-sign", "1ms", "RSA_sign", more=own) >= 60e6
