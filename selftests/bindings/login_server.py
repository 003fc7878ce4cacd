# SPDX-License-Identifier: MIT
"""An asyncio server on the listener at descriptor 0. It answers "ping", and any name as a login.

Usage: login_server.py executor|loop, for where a known user's password is hashed.
"""

import asyncio
import hashlib
import socket
import sys


def check_password():
    hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 12_000)


async def login(user):
    if user == b"alice":
        await asyncio.to_thread(check_password) if sys.argv[1] == "executor" else check_password()
    raise PermissionError


async def serve(reader, writer):
    while request := await reader.read(99):
        try:
            if request != b"ping":
                await login(request)
        except PermissionError:
            pass
        writer.write(b"!")


async def main():
    await (await asyncio.start_server(serve, sock=socket.socket(fileno=0))).serve_forever()


asyncio.run(main())
