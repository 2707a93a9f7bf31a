"""Like tasks.py, with the coroutines of Python 3.4 to 3.6, which are generators."""
import asyncio
import gc
import json
import os
import threading
import types

from common import say


@asyncio.coroutine
def fetch(queue):
    yield from queue.get()


@asyncio.coroutine
def shard(number):
    yield from fetch(asyncio.Queue())


@asyncio.coroutine
def doze():
    yield from asyncio.sleep(3600)


def chain(frame):
    """Task.get_stack() gives the outermost frame, and what that yields from is on its stack."""
    inner = [found.gi_frame for found in gc.get_referents(frame)
             if isinstance(found, types.GeneratorType)]
    return (chain(inner[-1]) if inner else []) \
        + [[frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno]]


loop = asyncio.get_event_loop()
tasks = [loop.create_task(coroutine) for coroutine in (shard(1), shard(2), doze())]
tasks.append(getattr(asyncio.tasks, "_PyTask", asyncio.Task)(shard(3)))
loop.call_soon(say, "ready")
threading.Thread(target=lambda: (asyncio.set_event_loop(loop), loop.run_forever())).start()
while os.read(0, 1):
    say(json.dumps([chain(*task.get_stack()) for task in tasks]))
