"""One greenlet of gevent in each kind of wait, each named after its function. After `ready`, the
job prints its server's port, and the name that gevent gives to one more. Python 2.7 to 3.x."""
from gevent import monkey
monkey.patch_all()

import socket  # noqa: E402
import threading  # noqa: E402

import gevent.event  # noqa: E402
import gevent.lock  # noqa: E402
import gevent.queue  # noqa: E402

from common import say  # noqa: E402

server = socket.socket()
server.bind(("127.0.0.1", 0))
server.listen(5)
lock, reentrant, native = threading.Lock(), threading.RLock(), gevent.lock.RLock()
slots, opened, answer = gevent.lock.Semaphore(1), gevent.event.Event(), gevent.event.AsyncResult()
orders, outbox, patched = gevent.queue.Queue(), gevent.queue.Queue(1), threading.Event()


def start(function, *arguments):
    started = gevent.spawn(function, *arguments)
    started.name = function.__name__
    return started


def sleeper():
    gevent.sleep(3600)


def holder():
    with lock, reentrant, native, slots:
        gevent.sleep(7200)


def on_lock():
    with lock:
        pass


def on_rlock():
    with reentrant:
        pass


def on_native_rlock():
    with native:
        pass


def on_semaphore():
    with slots:
        pass


def on_event():
    opened.wait()


def on_patched_event():
    patched.wait()


def limited():
    with gevent.Timeout(900):
        opened.wait()


def on_future():
    answer.get()


def on_queue():
    orders.get()


def on_full_queue():
    outbox.put(1)
    outbox.put(2)


def on_task(other):
    other.join()


def on_wait(*others):
    gevent.joinall(others, timeout=600)


def on_stream():
    connection = socket.socket()
    connection.connect(server.getsockname())
    connected.set()
    connection.recv(1)


connected = gevent.event.Event()
asleep, holding = start(sleeper), start(holder)
kept = [start(function) for function in (
    on_lock, on_rlock, on_native_rlock, on_semaphore, on_event, on_patched_event, limited,
    on_future, on_queue, on_full_queue, on_stream)]
kept += [start(on_task, asleep), start(on_wait, asleep, holding), gevent.spawn(sleeper)]
threading.Thread(target=on_event, name="patched thread").start()
connected.wait()
say("ready")
say(str(server.getsockname()[1]))
say(kept[-1].name)
gevent.event.Event().wait()
