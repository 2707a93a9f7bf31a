"""An event loop with tasks that keep running, and one task stuck in a custom awaitable."""
import asyncio

from common import say


async def inner():
    await asyncio.sleep(0)


async def worker():
    while True:
        await inner()


async def brief():
    await asyncio.sleep(0)


class Odd:
    def __await__(self):
        return self

    def __next__(self):
        future = asyncio.get_event_loop().create_future()
        future._asyncio_future_blocking = True
        return future


async def stuck():
    await Odd()


async def main():
    tasks = [asyncio.ensure_future(job()) for job in [stuck] + [worker] * 20]
    await asyncio.sleep(0)
    say("ready")
    while tasks:
        await asyncio.ensure_future(brief())


asyncio.run(main())
