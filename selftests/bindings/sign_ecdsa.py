# SPDX-License-Identifier: MIT
"""Times python-ecdsa with a full nonce and one 16 bits shorter. It knows nothing of fixedtime."""

import random
import sys

import rows
from ecdsa import NIST256p, SigningKey

KEY = SigningKey.generate(NIST256p)


def nonce(short):
    bits = 256 - 16 * short
    return random.randrange(1 << (bits - 1), min(1 << bits, NIST256p.order))


rows.sample(int(sys.argv[1]), nonce, lambda k: KEY.sign_digest(bytes(32), k=k))
