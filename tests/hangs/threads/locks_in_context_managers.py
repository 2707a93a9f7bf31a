"""Two threads take two locks in opposite order, each inside a context manager.

python: 2.7 3.4 3.8 3.10 3.11 3.12 3.13 3.14t 3.15
verdict: finding
kind: deadlock
says: held by there
says: held by back
"""
import contextlib
import os
import threading
import time


class Store(object):
    def __init__(self):
        self.lock = threading.Lock()

    @contextlib.contextmanager
    def locked(self):
        with self.lock:
            yield

    @contextlib.contextmanager
    def transaction(self):
        with self.locked():
            yield

    @contextlib.contextmanager
    def locked_by_hand(self):
        self.lock.acquire()
        try:
            yield
        finally:
            self.lock.release()


def copy(source, target, mine, theirs):
    with source():
        mine.set()
        theirs.wait()
        with target():
            pass


a, b, first, second = Store(), Store(), threading.Event(), threading.Event()
threading.Thread(target=copy, args=(a.transaction, b.locked, first, second), name="there").start()
threading.Thread(target=copy, args=(b.locked_by_hand, a.locked, second, first), name="back").start()
os.write(1, b"ready\n")
while True:
    time.sleep(30)
