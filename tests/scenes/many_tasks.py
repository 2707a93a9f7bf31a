"""Many tasks or greenlets, which wait for an event or a semaphore: many_tasks.py KIND COUNT [MIB].
With MIB, the heap has that many mebibytes of small objects too."""
import sys

from common import say

kind, count = sys.argv[1], int(sys.argv[2])
ballast = [bytes(440) + bytes(8) for _ in range(int((sys.argv[3:] or [0])[0]) * 2200)]


async def serve(slots, stop):
    async with slots:
        await stop.wait()


async def main():
    slots, stop = asyncio.Semaphore(count // 2), asyncio.Event()
    tasks = [asyncio.create_task(serve(slots, stop)) for _ in range(count)]
    await asyncio.sleep(0)
    asyncio.get_running_loop().call_soon(say, "ready")
    await asyncio.gather(*tasks)


def serve_greenlet(stop):
    stop.wait()


if kind == "asyncio":
    import asyncio
    asyncio.run(main())
else:
    import gevent.event
    event = gevent.event.Event()
    greenlets = [gevent.spawn(serve_greenlet, event) for _ in range(count)]
    gevent.idle()
    say("ready")
    gevent.sleep(3600)
