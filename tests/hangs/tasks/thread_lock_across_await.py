"""A task awaits while it holds a threading.Lock. The next one blocks the event loop on that lock.

python: 3.12
verdict: finding
kind: deadlock
says: Lock cache_lock, held by task first
says: its event loop is blocked
advice: Do not hold a lock of threading
"""
import asyncio
import threading

cache_lock = threading.Lock()


async def refresh():
    with cache_lock:
        await asyncio.sleep(0.01)


async def main():
    print("ready", flush=True)
    await asyncio.gather(asyncio.create_task(refresh(), name="first"), refresh())


asyncio.run(main())
