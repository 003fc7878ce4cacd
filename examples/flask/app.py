# SPDX-License-Identifier: MIT
"""A login that hashes the password only for known users, and so tells which names exist.

The README finds the leak, closes it and measures both, with no change to this file.
"""

from flask import Flask, request
from flask_wtf.csrf import CSRFProtect, generate_csrf  # type: ignore[import-untyped]
from werkzeug.security import check_password_hash, generate_password_hash

app = Flask(__name__)
app.secret_key = "only an example"
CSRFProtect(app)

USERS = {"alice": generate_password_hash("correct horse", "pbkdf2:sha256:10000")}


def authenticate(user: str, password: str) -> bool:
    return user in USERS and check_password_hash(USERS[user], password)


def form() -> str:
    return f"""<form method="post">
<input type="hidden" name="csrf_token" value="{generate_csrf()}">
<input name="user"> <input type="password" name="password"> <button>Log in</button>
</form>"""


def login() -> tuple[str, int]:
    if authenticate(request.form["user"], request.form["password"]):
        return "Welcome.", 200
    return "Wrong name or password.", 401


app.get("/login")(form)
app.post("/login")(login)
app.get("/health")(lambda: "ok")
