"""An idle event loop. Each input line prints every task's chain of coroutines. Python 3.7 on."""
import asyncio
import json
import os
import sys
import threading
import types

from common import say


async def fetch(queue):
    await queue.get()


async def shard(number):
    await fetch(asyncio.Queue())


async def rows():
    yield 1
    await asyncio.sleep(3600)
    yield 2


async def stream():
    async for _ in rows():
        pass


def numbers():
    yield 1
    yield 2


@types.coroutine
def old_style():
    for _ in numbers():
        future = asyncio.get_event_loop().create_future()
        future._asyncio_future_blocking = True
        yield future


class Awaitable:
    def __await__(self):
        yield from old_style()


async def custom():
    await Awaitable()


async def finished():
    return 1


class Special(asyncio.Task):
    pass


def chain(coroutine):
    for prefix in "cr", "gi", "ag":
        frame = getattr(coroutine, prefix + "_frame", None)
        if frame:
            inner = getattr(coroutine, "gi_yieldfrom" if prefix == "gi" else prefix + "_await")
            return chain(inner) + [[frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno]]
    if type(coroutine).__name__ == "async_generator_asend":
        import gc
        return chain(gc.get_referents(coroutine)[0])
    return []


async def main(everything):
    loop = asyncio.get_event_loop()
    tasks = [loop.create_task(coroutine)
             for coroutine in (shard(1), shard(2), shard(3), stream(), custom(), finished())]
    tasks += [Special(shard(4)), asyncio.tasks._PyTask(shard(5))]
    if sys.version_info >= (3, 8):
        tasks[0].set_name("shard-1 读取")
    await asyncio.sleep(0.01)
    everything.extend([*tasks, asyncio.current_task()])
    await asyncio.wait(tasks)


def describe(task):
    if sys.version_info < (3, 8):
        return [None, chain(task._coro)]
    return [task.get_name(), chain(task.get_coro())]


made = []
threading.Thread(target=asyncio.run, args=(main(made),), daemon=True).start()
while not made:
    threading.Event().wait(0.01)
say("ready")
while os.read(0, 1):
    say(json.dumps([describe(task) for task in made if not task.done()]))
