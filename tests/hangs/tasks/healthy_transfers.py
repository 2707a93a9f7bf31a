"""Nothing is wrong: tasks take pairs of locks as fast as they can, in either order but never
at the same time. Two reads of them at different moments would show a cycle.

python: 3.8 3.14
verdict: none
"""
import asyncio


async def hold(lock):
    async with lock:
        await asyncio.sleep(0)


async def transfer(turn, first, second):
    while True:
        await turn.acquire()
        blocker = asyncio.create_task(hold(second))
        async with first:
            await asyncio.sleep(0)
            async with second:
                await blocker
        turn.release()


async def main():
    work = []
    for _ in range(20):
        turn, one, other = asyncio.Lock(), asyncio.Lock(), asyncio.Lock()
        work += [transfer(turn, one, other), transfer(turn, other, one)]
    print("ready", flush=True)
    await asyncio.gather(*work)


asyncio.run(main())
