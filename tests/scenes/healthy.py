"""Threads and processes that wait a lot, and never hang: healthy.py SCENE. Python 2.7 to 3.x."""
import multiprocessing
import fcntl
import os
import signal
import subprocess
import sys
import threading
import time

from common import say, start

try:
    import queue
except ImportError:
    import Queue as queue

context = multiprocessing.get_context("fork") if sys.version_info > (3,) else multiprocessing
signal_lock = threading.Lock()


def forever(function, *arguments):
    def loop():
        while True:
            function(*arguments)

    start(loop)


def take(outer, inner):
    with outer:
        with inner:
            sum(range(200))


def contention():
    for make in threading.Lock, threading.RLock:
        outer, inner = make(), make()
        for _ in range(3):
            forever(take, outer, inner)


def idle_pool():
    global pool
    pool = context.Pool(4)
    jobs = queue.Queue()
    for _ in range(4):
        forever(jobs.get)


def produce(items, pause):
    while True:
        items.put(1)
        time.sleep(pause)


def consume(items):
    while True:
        items.get()


def producer_and_consumer():
    between_processes, between_threads = context.Queue(), queue.Queue(2)
    context.Process(target=produce, args=(between_processes, 3600)).start()
    for _ in range(3):
        context.Process(target=consume, args=(between_processes,)).start()
    start(produce, between_threads, 0.001)
    start(consume, between_threads)


def await_release(lock):
    with lock:
        lock.acquire()


def release(lock, pause):
    time.sleep(pause)
    if lock.locked():
        lock.release()


def await_two_releases(lock):
    lock.acquire()
    lock.acquire()


def released_by_another():
    forever(await_two_releases, signal_lock)
    forever(release, signal_lock, 0.002)
    slow, timed = threading.Lock(), threading.Lock()
    start(await_release, slow)
    start(release, slow, 3600)
    start(await_release, timed)
    threading.Timer(3600, timed.release).start()


def await_change(condition, other):
    with other, condition:
        condition.wait()


def conditions_and_events():
    for make in threading.Lock, threading.RLock:
        shared = make()
        condition = threading.Condition(shared)
        start(await_change, condition, make())
        start(await_change, condition, make())
        forever(take, shared, make())
    start(threading.Event().wait)
    start(threading.Event().wait, 3600)


def timeouts():
    def load():
        with lock:
            pass

    def join_briefly():
        with lock:
            thread = threading.Thread(target=load)
            thread.start()
            thread.join(3600)

    def take_again():
        with other:
            other.acquire(True, 3600)

    lock, other = threading.RLock(), threading.Lock()
    start(join_briefly)
    if sys.version_info > (3,):
        start(take_again)


def slow_reader():
    child = subprocess.Popen(["yes"], stdout=subprocess.PIPE)
    forever(lambda: (time.sleep(3600), os.read(child.stdout.fileno(), 1)))
    say("ready")
    child.wait()


def own_pipe():
    """Reads a pipe that a signal handler writes to. A child has the writing end open too, and is
    blocked, so this resembles a deadlock."""
    reading, writing = os.pipe()
    other, unused = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETFL, os.O_NONBLOCK)
    signal.set_wakeup_fd(writing)
    if not os.fork():
        os.close(unused)
        os.read(other, 1)
        os._exit(0)
    say("ready")
    os.read(reading, 1)


def released_by_a_handler():
    signal.signal(signal.SIGUSR1, lambda *_: signal_lock.release())
    signal_lock.acquire()
    say("ready")
    signal_lock.acquire()


globals()[sys.argv[1]]()
say("ready")
threading.Event().wait()
