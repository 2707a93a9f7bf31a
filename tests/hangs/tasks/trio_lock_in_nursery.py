"""A task of trio holds a lock, and waits for a nursery whose child needs that lock.

python: web
verdict: finding
kind: deadlock
says: in publish .* waits for a nursery of task notify
says: in notify .* Lock registry, held by task
"""
import trio

registry = trio.Lock()


async def notify():
    async with registry:
        pass


async def publish():
    async with registry, trio.open_nursery() as nursery:
        nursery.start_soon(notify, name="notify")
        print("ready", flush=True)


trio.run(publish)
