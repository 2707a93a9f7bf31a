"""A task holds a lock and waits for a worker thread, which calls back into the loop for that lock.

python: 3.12
verdict: finding
kind: deadlock
says: in export .* whose work is with asyncio_0
says: in render .* waits for task
says: in load_template .* Lock lock, held by task Task-1
"""
import asyncio


async def load_template(lock):
    async with lock:
        return "template"


def render(loop, lock):
    return asyncio.run_coroutine_threadsafe(load_template(lock), loop).result()


async def export():
    lock = asyncio.Lock()
    async with lock:
        print("ready", flush=True)
        await asyncio.to_thread(render, asyncio.get_running_loop(), lock)


asyncio.run(export())
