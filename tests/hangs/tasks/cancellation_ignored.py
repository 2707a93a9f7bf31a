"""asyncio.run cannot return, as a task catches its cancellation and goes on.

python: 3.8 3.15
verdict: summary
says: blocked in poll
says: asyncio.run has cancelled its tasks
"""
import asyncio


async def poll():
    while True:
        try:
            await asyncio.sleep(3600)
        except asyncio.CancelledError:
            print("ready", flush=True)


async def main():
    task = asyncio.create_task(poll())
    await asyncio.sleep(0.01)
    return task


asyncio.run(main())
