# -*- coding: utf-8 -*-
"""A job with every kind of object that lwpstack reads, for the fuzzer. Python 2.7 to 3.x."""
import sys
import threading
import time

from common import say, start_named

TASKS = """
import asyncio

async def rows():
    yield await asyncio.Queue().get()

async def stream(limit=3):
    async for _ in rows():
        pass

async def main():
    tasks = [asyncio.ensure_future(stream()), asyncio.ensure_future(asyncio.sleep(3600))]
    say("ready")
    await asyncio.gather(*tasks)

asyncio.run(main())
"""


class Store(object):
    def __init__(self):
        self.guard, self.changed = threading.RLock(), threading.Condition(threading.Lock())

    def serve(self, *rest, **named):
        values = [None, True, -7**30, 0.5, u"读😀", "text", b"\xff", {1: (2,)}, set([3])]
        with self.guard, self.changed:
            self.changed.wait()
        self.guard.release()
        return lambda: values


def doze(locks):
    with locks[0]:
        time.sleep(3600)


start_named("server", Store().serve, 1)
start_named("dozer", doze, [threading.Lock()])
if sys.version_info >= (3, 7):
    exec(TASKS)
say("ready")
threading.Event().wait()
