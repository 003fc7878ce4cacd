# SPDX-License-Identifier: MIT
"""The five workloads give the right answers, and leak before conversion but not after it."""

import ctypes
import hashlib
import random
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from compiler.toolchain import HAS_AVX2, audit, clang, memcheck, needs_avx2, verdicts
from fixedtime.audit.verify import LEAK
from harness.leakcheck import assert_bounded, assert_detected
from harness.support import PROGRAMS, ROOT, run
from leakage.sampling import sample
from leakage.sizing import PROCESSES, sample_enough

PLAIN, CONVERTED = PROGRAMS / "workloads-plain.so", PROGRAMS / "workloads-converted.so"
SHUFFLED = PROGRAMS / "workloads-converted-avx2.so"
BUILDS = [pytest.param(CONVERTED, id="sse2"), pytest.param(SHUFFLED, id="avx2", marks=needs_avx2)]
SECRETS = {
    "aes_cbc_encrypt": ["*arg1", "*arg2"],
    "aes_xts_encrypt": ["*arg1", "*arg2"],
    "keymap_lookup": ["arg1"],
    "rsa_power": ["*arg1", "*arg2"],
    "sha512_short": ["*arg1", "arg2"],
}
TIMED_SELDOM = {"aes_xts_encrypt", "rsa_power"}
KEYMAP_SIZE = 784


@pytest.fixture(params=[pytest.param(PLAIN, id="plain"), *BUILDS])
def library(request):
    return ctypes.CDLL(str(request.param))


def output_of(function, size, *arguments):
    out = ctypes.create_string_buffer(size)
    function(*(ctypes.c_uint64(a) if isinstance(a, int) else a for a in arguments), out)
    return out.raw


def test_cbc_matches_sp_800_38a_and_openssl(library):
    def encrypt(key, iv, text):
        return output_of(library.aes_cbc_encrypt, len(text), key, text, len(text) // 16, iv)

    key = bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c")
    text = bytes.fromhex("6bc1bee22e409f96e93d7e117393172a")
    assert encrypt(key, bytes(range(16)), text).hex() == "7649abac8119b246cee98e9b12e9197d"
    draw = random.Random(1).randbytes
    for blocks in range(1, 50):
        key, iv, text = draw(16), draw(16), draw(16 * blocks)
        reference = Cipher(algorithms.AES(key), modes.CBC(iv)).encryptor()
        assert encrypt(key, iv, text) == reference.update(text)


def test_xts_matches_openssl(library):
    draw = random.Random(2).randbytes
    for blocks in range(1, 50):
        keys, sector, text = draw(32), draw(8), draw(16 * blocks)
        reference = Cipher(algorithms.AES(keys), modes.XTS(sector + bytes(8))).encryptor()
        arguments = keys, text, blocks, int.from_bytes(sector, "little")
        assert output_of(library.aes_xts_encrypt, len(text), *arguments) == reference.update(text)


def test_the_keymap_matches_the_x11_key_symbols(library):
    text = Path("/usr/include/X11/keysymdef.h").read_text()
    pairs = re.findall(r"#define XK_\w+\s+0x([0-9a-f]{4})\s+/\*[ (<]U\+([0-9A-F]{4}) ", text)
    published = {int(symbol, 16): int(character, 16) for symbol, character in pairs}
    keys = sorted(pair for pair in published.items() if pair[0] > 0xFF)[:KEYMAP_SIZE]
    assert len(keys) > 700
    keys += [(0xFFFF, 0)] * (KEYMAP_SIZE - len(keys))
    table = np.array(keys, np.uint16).tobytes()
    for symbol in range(keys[-1][0] + 1):
        assert library.keymap_lookup(symbol, table) == published.get(symbol, 0)


def test_the_modular_power_matches_python(library):
    bits = random.Random(3).getrandbits
    for exponent in [0, 1, 65537, 2**1024 - 1, *(bits(1024) for _ in range(8))]:
        modulus = bits(1024) | 1 << 1023 | 1
        base = bits(1024) % modulus
        arguments = (number.to_bytes(128, "little") for number in (exponent, base, modulus))
        result = output_of(library.rsa_power, 128, *arguments)
        assert int.from_bytes(result, "little") == pow(base, exponent, modulus)


def test_sha512_matches_hashlib_at_every_length(library):
    message = random.Random(4).randbytes(128)
    for length in range(129):
        expected = hashlib.sha512(message[:length]).digest()
        assert output_of(library.sha512_short, 64, message, length) == expected


@pytest.mark.parametrize("name", SECRETS)
def test_the_audit_passes_a_workload_only_after_conversion(name):
    assert audit(PLAIN, [name], *SECRETS[name])[name].verdict == LEAK
    assert verdicts(audit(CONVERTED, [name], *SECRETS[name])) == {}


@pytest.mark.parametrize("name", ["aes_cbc_encrypt", "keymap_lookup"])
def test_the_audit_passes_the_table_reads_of_avx2(name):
    assert verdicts(audit(SHUFFLED, [name], *SECRETS[name])) == {}


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["-O0", "-O1", "-O2", "-O3", "-Os", "-O3 -march=x86-64-v3"])
def test_the_workloads_pass_the_audit_at_every_level(tmp_path, flags):
    sources = sorted((ROOT / "examples/constant-trace").glob("*.c"))
    clang(*flags.split(), "-fPIC", "-shared", *sources, "-o", tmp_path / "all.so")
    for name, secrets in SECRETS.items():
        assert verdicts(audit(tmp_path / "all.so", [name], *secrets)) == {}


def test_memcheck_agrees_with_the_audit():
    assert memcheck(PLAIN, list(SECRETS)) == set(SECRETS)
    assert memcheck(CONVERTED, list(SECRETS)) == set()


def test_a_round_of_aes_takes_one_pass_over_the_s_box():
    """So does a step of the key schedule. A pass is eight shuffles of 32 bytes."""
    listing = run("objdump", "--disassemble=aes_cbc_encrypt", SHUFFLED).stdout
    assert len(re.findall(r"vpshufb .*%ymm", listing)) == 2 * 8


@pytest.mark.timing
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n in TIMED_SELDOM)) for n in SECRETS]
)
def test_a_converted_workload_does_not_tell_its_secrets_apart(name):
    """The faster build gives more samples in the same time."""
    library = SHUFFLED if HAS_AVX2 else CONVERTED
    few, bound_ns = (200, 20_000) if name == "rsa_power" else (10_000, 10)

    def timings(library, budget_ns, samples):
        return sample("workload", library, name, "cold", budget_ns, samples, processes=PROCESSES)

    assert_detected("plain", *timings(PLAIN, 0, 3 * few))
    # A busy SMT sibling on the host can halve the speed.
    work_ns = np.median(sample("workload", library, name, "warm", 0, few, processes=1)[1])
    padded = partial(timings, library, round(2.5 * work_ns) + 1000)
    samples = sample_enough(padded, bound_ns, few)
    assert_bounded("converted and padded", *samples, bound_ns, processes=PROCESSES)
