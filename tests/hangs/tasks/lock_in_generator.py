"""An asynchronous generator yields while it holds a lock, and the loop's body takes that lock. A
watchdog is no help, as it only reports.

python: 3.6 3.12 3.15
verdict: finding
kind: deadlock
says: in export .* waits for Lock store.lock, held by task
"""
import asyncio


class Store:
    __slots__ = ["lock"]

    def __init__(self):
        self.lock = asyncio.Lock()

    async def rows(self):
        async with self.lock:
            yield 1


async def export(store):
    async for _ in store.rows():
        async with store.lock:
            pass


async def main():
    task = asyncio.ensure_future(export(Store()))
    await asyncio.sleep(0.01)
    print("ready", flush=True)
    while not task.done():
        await asyncio.wait([task], timeout=3600)
        print("still exporting")


asyncio.new_event_loop().run_until_complete(main())
