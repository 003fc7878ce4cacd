# SPDX-License-Identifier: MIT
"""The library presets pad each function that they name, and keep its result."""

import pytest

from harness.support import FIXEDTIME, run, write_policy

PROGRAM = """
import ctypes, time
from ctypes import byref, c_char_p, c_int, c_void_p, create_string_buffer

gmp, crypt = ctypes.CDLL("libgmp.so.10"), ctypes.CDLL("libcrypt.so.1")
out, base, exponent, modulus = numbers = [create_string_buffer(16) for _ in range(4)]
for number, value in zip(numbers, (0, 3, 7, 1001)):
    gmp.__gmpz_init_set_ui(number, value)
phrase, state = (b"phrase", b"$1$salt$"), create_string_buffer(32768)
for name in ("crypt", "crypt_r", "crypt_rn", "crypt_ra"):
    getattr(crypt, name).restype = c_char_p

start = time.monotonic()
result = {call}
print(time.monotonic() - start, result if isinstance(result, bytes) else gmp.__gmpz_get_ui(out))
"""


@pytest.mark.parametrize(
    ("preset", "call"),
    [
        ("gmp-powm", "gmp.__gmpz_powm(*numbers)"),
        ("gmp-powm", "gmp.__gmpz_powm_sec(*numbers)"),
        ("gmp-powm", "gmp.__gmpz_powm_ui(out, base, 7, modulus)"),
        ("crypt", "crypt.crypt(*phrase)"),
        ("crypt", "crypt.crypt_r(*phrase, state)"),
        ("crypt", "crypt.crypt_rn(*phrase, state, len(state))"),
        ("crypt", "crypt.crypt_ra(*phrase, byref(c_void_p()), byref(c_int()))"),
    ],
)
def test_a_preset_pads_the_function_and_keeps_its_result(tmp_path, preset, call):
    policy = write_policy(tmp_path, f"[a]\npreset = {preset}\nbudget = 50ms\nwait = sleep\n")
    command = ["/usr/bin/python3", "-c", PROGRAM.format(call=call)]
    _, expected = run(*command).stdout.split()
    seconds, result = run(FIXEDTIME, "run", "--policy", policy, "--", *command).stdout.split()
    assert float(seconds) >= 0.05
    assert result == expected != "0"
