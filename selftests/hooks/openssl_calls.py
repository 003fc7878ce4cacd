# SPDX-License-Identifier: MIT
"""Makes each named call of OpenSSL twice, and prints the nanoseconds of the second."""

import ctypes
import sys
import time
from collections.abc import Callable
from ctypes import byref, c_size_t, c_uint, c_void_p

crypto = ctypes.CDLL("libcrypto.so.3")
out, block, digest = ctypes.create_string_buffer(512), bytes(127) + b"\2", bytes(32)
NO_PADDING, SHA256 = 3, 672


def pointer(name: str, *arguments: object) -> c_void_p:
    function = getattr(crypto, name)
    function.restype = c_void_p
    return c_void_p(function(*arguments))


rsa_key = pointer("EVP_PKEY_Q_keygen", None, None, b"RSA", c_size_t(1024))
rsa = pointer("EVP_PKEY_get1_RSA", rsa_key)
ec = pointer("EVP_PKEY_get1_EC_KEY", pointer("EVP_PKEY_Q_keygen", None, None, b"EC", b"P-256"))


def with_raw_key(kind: str, size: int, hash_name: bytes | None = None) -> int:
    name, context = kind.encode(), pointer("EVP_MD_CTX_new")
    key = pointer("EVP_PKEY_new_raw_private_key_ex", None, name, None, block, c_size_t(size))
    crypto.EVP_DigestSignInit_ex(context, None, hash_name, None, None, key, None)
    return int(crypto.EVP_DigestSign(context, out, byref(c_size_t(512)), digest, c_size_t(32)))


def decapsulate() -> int:
    context = pointer("EVP_PKEY_CTX_new", rsa_key, None)
    crypto.EVP_PKEY_decapsulate_init(context, None)
    crypto.EVP_PKEY_CTX_set_kem_op(context, b"RSASVE")
    size = byref(c_size_t(512))
    return int(crypto.EVP_PKEY_decapsulate(context, out, size, block, c_size_t(128)))


CALLS: dict[str, Callable[[], object]] = {
    "RSA_private_encrypt": lambda: crypto.RSA_private_encrypt(128, block, out, rsa, NO_PADDING) > 0,
    "RSA_sign": lambda: crypto.RSA_sign(SHA256, digest, 32, out, byref(c_uint()), rsa),
    "ECDSA_sign": lambda: crypto.ECDSA_sign(0, digest, 32, out, byref(c_uint()), ec),
    "ECDSA_do_sign": lambda: pointer("ECDSA_do_sign", digest, 32, ec),
    "decapsulate": lambda: decapsulate() > 0,
    "ED25519": lambda: with_raw_key("ED25519", 32),
    "HMAC": lambda: with_raw_key("HMAC", 32, b"SHA256"),
    "POLY1305": lambda: with_raw_key("POLY1305", 32),
    "SIPHASH": lambda: with_raw_key("SIPHASH", 16),
}

for word in sys.argv[1:]:
    assert CALLS[word]()
    start = time.monotonic_ns()
    CALLS[word]()
    print(time.monotonic_ns() - start)
