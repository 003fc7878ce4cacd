# SPDX-License-Identifier: MIT
"""Checks a token with a comparison that stops at the first wrong byte, under a decorator."""

import sys

import fixedtime


@fixedtime.protect("token")
def is_valid(guess: str) -> bool:
    return guess == "open sesame"


for argument in sys.argv[1:]:
    print("valid" if is_valid(argument) else "invalid")
