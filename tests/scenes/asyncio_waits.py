"""One task in each kind of wait, each named after its function. The argument `uvloop` chooses that
event loop. After `ready`, the job prints its server's port. Python 3.8 on."""
import asyncio
import concurrent.futures
import contextlib
import socket
import sys
import threading

from common import park, say

server = socket.create_server(("127.0.0.1", 0))
executor = concurrent.futures.ThreadPoolExecutor(1, "worker")
kept = []


def start(function, *arguments):
    kept.append(asyncio.create_task(function(*arguments), name=function.__name__))
    return kept[-1]


class Shop:
    def __init__(self):
        self.lock, self.slots = asyncio.Lock(), asyncio.Semaphore(1)
        self.opened, self.changed = asyncio.Event(), asyncio.Condition()
        self.orders, self.outbox = asyncio.Queue(), asyncio.Queue(1)


@contextlib.asynccontextmanager
async def slot(shop):
    async with shop.slots:
        yield


async def sleeper():
    await asyncio.sleep(3600)


async def holder(shop):
    async with shop.lock, slot(shop):
        await asyncio.sleep(7200)


async def on_lock(shop):
    async with shop.lock:
        pass


async def on_semaphore(shop):
    async with shop.slots:
        pass


async def on_event(shop):
    await shop.opened.wait()


async def on_condition(shop):
    async with shop.changed:
        await shop.changed.wait()


async def on_queue(shop):
    await shop.orders.get()


async def on_full_queue(shop):
    await shop.outbox.put(1)
    await shop.outbox.put(2)


async def on_queue_join(shop):
    await shop.outbox.join()


async def on_task(task):
    await task


async def on_shield(task):
    await asyncio.shield(task)


async def on_gather(*tasks):
    await asyncio.gather(*tasks)


async def on_wait(task):
    await asyncio.wait([task], timeout=600)


async def limited(shop):
    await shop.opened.wait()


async def on_wait_for(shop):
    await asyncio.wait_for(start(limited, shop), 900)


async def on_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(sleeper(), name="member")


async def on_future():
    answer = asyncio.get_running_loop().create_future()
    await answer


async def on_stream():
    reader, writer = await asyncio.open_connection(*server.getsockname())
    connected.set()
    await reader.read(1)


async def on_thread():
    await asyncio.get_running_loop().run_in_executor(executor, park)


async def on_queued_thread():
    await asyncio.get_running_loop().run_in_executor(executor, park)


async def for_thread(shop):
    asyncio.current_task().set_name("for_thread")
    called.set()
    await shop.opened.wait()


async def main():
    global connected, called
    shop, connected, called = Shop(), asyncio.Event(), asyncio.Event()
    asleep, holding = start(sleeper), start(holder, shop)
    for function in (on_lock, on_semaphore, on_event, on_condition, on_queue, on_full_queue,
                     on_queue_join, on_wait_for):
        start(function, shop)
    for function in on_task, on_shield, on_wait:
        start(function, asleep)
    start(on_gather, asleep, holding)
    for function in on_future, on_stream, on_thread, on_queued_thread:
        start(function)
    if sys.version_info >= (3, 11):
        start(on_group)
    future = asyncio.run_coroutine_threadsafe(for_thread(shop), asyncio.get_running_loop())
    threading.Thread(target=future.result, name="caller", daemon=True).start()
    await connected.wait()
    await called.wait()
    say("ready")
    say(str(server.getsockname()[1]))
    await asyncio.Event().wait()


if sys.argv[1:] == ["uvloop"]:
    import uvloop
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
asyncio.run(main())
