"""A crawler holds a permit for each page while it fetches that page's links, until none is left.

python: 3.12
verdict: finding
kind: deadlock
says: in crawl .* Semaphore limit
advice: Every permit
"""
import asyncio


async def crawl(limit, depth):
    async with limit:
        await asyncio.sleep(0)
        await asyncio.gather(*(crawl(limit, depth + 1) for _ in range(3)))


async def main():
    print("ready", flush=True)
    await crawl(asyncio.Semaphore(4), 0)


asyncio.run(main())
