# SPDX-License-Identifier: MIT
"""Uses OpenSSL's keys, and prints each call's milliseconds, a line for each argument.

An argument is WAY:KEY:COUNT, with an RSA key's bits or a curve's name; or "wait", for a line
of input.
"""

import ctypes
import functools
import sys
import time
from collections.abc import Callable
from ctypes import byref, c_size_t, c_void_p

crypto = ctypes.CDLL("libcrypto.so.3")
out, block = ctypes.create_string_buffer(512), bytes(128)
NO_PADDING = 3


def pointer(name: str, *arguments: object) -> c_void_p:
    function = getattr(crypto, name)
    function.restype = c_void_p
    return c_void_p(function(*arguments))


@functools.cache
def key_of(name: str) -> c_void_p:
    kind = (b"RSA", c_size_t(int(name))) if name.isdigit() else (b"EC", name.encode())
    return pointer("EVP_PKEY_Q_keygen", None, None, *kind)


def operation(way: str, key: c_void_p) -> Callable[[], int]:
    def size() -> object:
        return byref(c_size_t(len(out)))

    if way == "digest":
        digest = pointer("EVP_MD_CTX_new")
        crypto.EVP_DigestSignInit(digest, None, pointer("EVP_sha256"), None, key)
        return lambda: crypto.EVP_DigestSign(digest, out, size(), block, c_size_t(32))
    if way == "rsa-decrypt":
        rsa = pointer("EVP_PKEY_get1_RSA", key)
        return lambda: crypto.RSA_private_decrypt(len(block), block, out, rsa, NO_PADDING)
    context = pointer("EVP_PKEY_CTX_new", key, None)
    if way == "decrypt":
        crypto.EVP_PKEY_decrypt_init(context)
        crypto.EVP_PKEY_CTX_set_rsa_padding(context, NO_PADDING)
        return lambda: crypto.EVP_PKEY_decrypt(context, out, size(), block, c_size_t(len(block)))
    crypto.EVP_PKEY_sign_init(context)
    return lambda: crypto.EVP_PKEY_sign(context, out, size(), block, c_size_t(32))


def main() -> None:
    for word in sys.argv[1:]:
        if word == "wait":
            input()
            continue
        way, name, count = word.split(":")
        call, times = operation(way, key_of(name)), []
        for _ in range(int(count)):
            start = time.monotonic()
            assert call() > 0
            times.append((time.monotonic() - start) * 1000)
        print(*times, flush=True)


if __name__ == "__main__":
    main()
