"""A blocking call in one task keeps uvloop from all the others.

python: web
verdict: summary
says: blocked in legacy_lookup
says: task first blocks the event loop, so 3 other tasks cannot run
"""
import asyncio
import time

import uvloop


def legacy_lookup():
    time.sleep(3600)


async def handle():
    await asyncio.sleep(0)
    legacy_lookup()


async def main():
    print("ready", flush=True)
    await asyncio.gather(asyncio.create_task(handle(), name="first"), handle(), handle())


uvloop.run(main())
