# SPDX-License-Identifier: MIT
"""async_login.py PORT: reads a name, and for alice alone awaits a thread's 4 ms, as on a hash."""

import asyncio
import sys
import time


def hash_password():
    time.sleep(0.004)


async def authenticate(user):
    if user == b"alice":
        await asyncio.to_thread(hash_password)
    return b"no"


async def serve(reader, writer):
    if user := await reader.read(9):
        writer.write(await authenticate(user))
    writer.close()


async def main():
    await (await asyncio.start_server(serve, "127.0.0.1", sys.argv[1])).serve_forever()


asyncio.run(main())
