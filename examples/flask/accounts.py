# SPDX-License-Identifier: MIT
"""A login that locks names out and a password reset, both of which tell which accounts exist.

The accounts are user0000 to user9999. docs/logins.md measures and closes both leaks.
"""

import time
from collections import Counter

from flask import Flask, request
from werkzeug.security import check_password_hash, generate_password_hash

MOST_FAILURES = 5
RELAY_SECONDS = 0.004

app = Flask(__name__)
stored = generate_password_hash("correct horse", "pbkdf2:sha256:10000")
USERS = {f"user{number:04}": stored for number in range(10_000)}
failures: Counter[str] = Counter()


def authenticate(user: str, password: str) -> bool:
    return user in USERS and check_password_hash(USERS[user], password)


def login() -> str:
    user = request.form["user"]
    if failures[user] >= MOST_FAILURES:
        return "Too many attempts."
    if authenticate(user, request.form["password"]):
        return "Welcome."
    failures[user] += 1
    return "Wrong name or password."


def request_reset(user: str) -> None:
    if user in USERS:
        time.sleep(RELAY_SECONDS)  # stands for sending the mail


def reset() -> str:
    request_reset(request.form["user"])
    return "If that account exists, it has mail."


app.post("/login")(login)
app.post("/reset")(reset)
