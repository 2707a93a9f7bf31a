"""Each thread spends its time in one way, on the line that names it. The threads whose names begin
with "idle" only wait for work. Python 2.7 to 3.x.

    time_kinds.py waits|computes
"""
import os
import socket
import subprocess
import sys
import threading
import time
import zlib

from common import say

try:
    from queue import Queue
except ImportError:
    from Queue import Queue

held, work, never = threading.Lock(), Queue(), threading.Event()
held.acquire()
NOISE = os.urandom(1 << 22)


def computes():
    while True:
        [str(number) * 2 for number in range(1000)]  # kind: Python


def compresses():
    while True:
        zlib.compress(NOISE)  # kind: native


def takes_lock():
    held.acquire()  # kind: lock


def query():
    ends = socket.socketpair()
    ends[0].recv(1)  # kind: I/O


def reads():
    query()


def runs_child():
    subprocess.call(["sleep", "1000"])  # kind: child


def pause(seconds):
    time.sleep(seconds)  # kind: sleep


def naps():
    while True:
        pause(0.02)
        pause(0.02)


def idle_worker():
    while True:
        work.get()()


def next_item():
    return work.get()


def idle_deep_worker():
    while True:
        next_item()()


def idle_heartbeat():
    while True:
        time.sleep(0.5)


def idle_listener():
    server = socket.socket()
    server.bind(("127.0.0.1", 0))
    server.listen(1)
    server.accept()


def idle_waiter():
    never.wait()


WAITS = [takes_lock, reads, runs_child, naps, idle_worker, idle_deep_worker, idle_heartbeat,
         idle_listener, idle_waiter]
threads = [threading.Thread(target=function, name=function.__name__)
           for function in (WAITS if sys.argv[1] == "waits" else [computes, compresses])]
for thread in threads:
    thread.start()
say("ready")
threads[0].join()
