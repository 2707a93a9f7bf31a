"""Jobs for the tests of the summary: summarized.py SCENE [ARGUMENT]. Python 2.7 to 3.x."""
import ctypes
import fcntl
import itertools
import multiprocessing
import os
import select
import socket
import sys
import threading
import time

from common import say, start_named


def pool():
    lock = threading.Lock()
    lock.acquire()

    def take():
        lock.acquire()

    for _ in range(16):
        thread = threading.Thread(target=take, name="pool")
        thread.start()
    say("ready")
    os.read(0, 1)


def serve():
    say("ready")
    time.sleep(3600)


def start_worker():
    context = multiprocessing.get_context("fork") if sys.version_info > (3,) else multiprocessing
    process = context.Process(target=serve)
    process.start()
    return process


def worker():
    start_worker().join()


def lead(jobs):
    jobs.join()


def fan_out(seconds):
    jobs = __import__("queue" if sys.version_info > (3,) else "Queue").Queue()
    jobs.put(1)

    def step():
        time.sleep(seconds)

    def follow():
        while jobs.unfinished_tasks:
            step()

    start_named("follower", follow)
    say("ready")
    lead(jobs)


def pool_with_threads():
    context = multiprocessing.get_context("fork") if sys.version_info > (3,) else multiprocessing
    context.Pool(4).apply(fan_out, (int(sys.argv[2]),))


def accept_in_turn(listener):
    file = open(sys.argv[2], "w")
    fcntl.flock(file, fcntl.LOCK_EX)
    listener.accept()


def prefork():
    listener = socket.socket()
    listener.bind(("127.0.0.1", 0))
    listener.listen(1)
    for _ in range(4):
        if not os.fork():
            accept_in_turn(listener)
    say("ready")
    os.wait()


def client():
    connection = socket.create_connection(("127.0.0.1", int(sys.argv[2])))
    say("ready")
    connection.recv(1)


def moving():
    pipes = [os.pipe()[0] for _ in range(50)]
    say("ready")
    for pipe in itertools.cycle(pipes):
        select.select([pipe], [], [], 0.03)


def clock():
    while True:
        started = time.time()
        time.sleep(0.02 + started * 0)


def retrying():
    for attempt in itertools.count():
        time.sleep(0.02)


def stepping():
    for batch in itertools.count():
        time.sleep(0.02)


def loops():
    for loop in clock, retrying, stepping:
        start_named(loop.__name__, lambda call: call(), loop)
    say("ready")
    os.read(0, 1)


def idle():
    import socketserver
    for _ in range(12):
        server = socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        threading.Thread(target=server.serve_forever, args=(3600,)).start()
    say("ready")
    os.read(0, 1)


def native_loop():
    say("ready")
    ctypes.CDLL(sys.argv[2]).run_loop(ctypes.CFUNCTYPE(None)(lambda: time.sleep(0.02)))


globals()[sys.argv[1]]()
