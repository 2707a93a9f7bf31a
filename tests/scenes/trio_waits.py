"""One task of trio in each kind of wait, each named after its function. After `ready`, the job
prints its server's port, and then the frames that iter_await_frames gives for each task."""
import json
import socket

import trio
import trio.testing

from common import park, say

server = socket.create_server(("127.0.0.1", 0))
lock, opened = trio.Lock(), trio.Event()
sender, orders = trio.open_memory_channel(0)


async def sleeper():
    await trio.sleep(3600)


async def holder():
    async with lock:
        await trio.sleep_forever()


async def on_lock():
    await trio.testing.wait_all_tasks_blocked()
    async with lock:
        pass


async def on_event():
    await opened.wait()


async def limited():
    with trio.move_on_after(900):
        await opened.wait()


async def on_channel():
    await orders.receive()


async def on_nursery():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(sleeper, name="member")


async def on_stream():
    stream = await trio.open_tcp_stream(*server.getsockname())
    await stream.receive_some()


async def on_thread():
    await trio.to_thread.run_sync(park, thread_name="worker")


async def main():
    async with trio.open_nursery() as nursery:
        for function in (sleeper, holder, on_lock, on_event, limited, on_channel, on_nursery,
                         on_stream, on_thread):
            nursery.start_soon(function, name=function.__name__)
        await trio.testing.wait_all_tasks_blocked(0.2)
        say("ready")
        say(str(server.getsockname()[1]))
        say(json.dumps({task.name: [[frame.f_code.co_name, frame.f_code.co_filename, line]
                                    for frame, line in task.iter_await_frames()][::-1]
                        for task in nursery.child_tasks}))


trio.run(main)
