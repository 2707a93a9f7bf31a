"""One thread for each thing that Python code waits for: waits.py FOLDER PORT. Python 2.7 to 3.x."""
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time

from common import say, start_named

try:
    import queue
except ImportError:
    import Queue as queue

folder, port = sys.argv[1], int(sys.argv[2])
plain, reentrant = threading.Lock(), threading.RLock()
changed, stopping, jobs = threading.Condition(), threading.Event(), queue.Queue()
results = getattr(queue, "SimpleQueue", queue.Queue)()
everyone = threading.Barrier(2) if sys.version_info > (3,) else threading.Event()
slots, shards = threading.Semaphore(0), [threading.Lock(), threading.Lock()]


def lock():
    with plain:
        pass


def rlock():
    reentrant.acquire()


def shard():
    shards[1].acquire()


def condition():
    with changed:
        changed.wait()


def event():
    stopping.wait()


def timed_event():
    stopping.wait(3600)


def get():
    jobs.get()


def simple_get():
    results.get()


def barrier():
    everyone.wait()


def semaphore():
    slots.acquire()


def join():
    sleeper.join()


def sleep():
    time.sleep(600)


def pipe():
    os.read(os.pipe()[0], 1)


def fifo():
    os.read(os.open(folder + "/fifo", os.O_RDWR), 1)


def receive():
    socket.create_connection(("127.0.0.1", port)).recv(1)


def timed_receive():
    socket.create_connection(("127.0.0.1", port), 3600).recv(1)


def send():
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(folder + "/socket")
    connection.sendall(b"x" * 10000000)


def accept():
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(folder + "/own")
    listener.listen(1)
    listener.accept()


def poll():
    poller = select.poll()
    for fd in os.pipe()[0], os.pipe()[0]:
        poller.register(fd, select.POLLIN)
    poller.poll(1800000)


def selector():
    select.select([os.pipe()[0]], [], [])


def epoll():
    select.epoll().poll()


def child():
    sleeping.wait()


os.mkfifo(folder + "/fifo")
sleeping = subprocess.Popen(["sleep", "3600"])
sleeper = start_named("sleep", sleep)
shards[1].acquire()
with plain, reentrant:
    for function in (lock, rlock, shard, condition, event, timed_event, get, semaphore, join, pipe,
                     fifo, receive, timed_receive, send, accept, poll, selector, epoll, child,
                     simple_get, barrier):
        start_named(function.__name__, function)
    say("ready")
    signal.pause()
