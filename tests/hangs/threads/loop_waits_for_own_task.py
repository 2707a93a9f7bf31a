"""A task blocks its event loop on a future that only that loop could finish.

python: 3.8 3.13
verdict: finding
says: fetch
advice: event loop
"""
import asyncio
import os


def fetch(loop):
    os.write(1, b"ready\n")
    return asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()


async def main():
    fetch(asyncio.get_running_loop())


asyncio.run(main())
