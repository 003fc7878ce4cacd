# SPDX-License-Identifier: MIT
"""A FastAPI login that hashes the password only if the user exists."""

import hashlib
from urllib.parse import parse_qs

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool

app = FastAPI()


@app.post("/login")
async def login(request: Request, rounds: int) -> Response:
    form = parse_qs(await request.body())
    if form[b"user"] == [b"alice"]:
        await run_in_threadpool(
            hashlib.pbkdf2_hmac, "sha256", form[b"password"][0], b"salt", rounds
        )
    return Response("wrong user or password", 401)
