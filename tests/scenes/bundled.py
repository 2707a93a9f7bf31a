"""Threads in the waits that are known by their file's name, for PyInstaller."""
import queue
import threading
import time

import urllib3

jobs, done, lock = queue.Queue(), threading.Event(), threading.Lock()
changed = threading.Condition(lock)
pool = urllib3.HTTPConnectionPool("127.0.0.1", maxsize=1, block=True)


def getter():
    jobs.get()


def watcher():
    done.wait()


def releaser():
    with changed:
        changed.wait()


def holder():
    with lock:
        time.sleep(999)


def wanter():
    with lock:
        pass


def client():
    return pool._get_conn(), pool._get_conn()


def start(function, has_begun=lambda: True):
    threading.Thread(target=function, name=function.__name__, daemon=True).start()
    while not has_begun():
        time.sleep(0.01)


start(getter)
start(watcher)
start(releaser, lambda: changed._waiters and not lock.locked())
start(holder, lock.locked)
start(wanter)
start(client)
print("ready", flush=True)
time.sleep(999)
