"""Three threads each hold a connection of a pool of three and wait for a second one. Five more
queue behind them.

python: 2.7 3.4 3.12
verdict: summary
says: audit
says: pool
"""
import contextlib
import os
import threading
import time

try:
    import queue
except ImportError:
    import Queue as queue
all_started = threading.Event()
pool = queue.LifoQueue(3)
for i in range(3):
    pool.put(object())


@contextlib.contextmanager
def connect():
    c = pool.get(timeout=600)
    try:
        yield c
    finally:
        pool.put(c)


def audit():
    with connect():
        pass


def view():
    with connect():
        all_started.wait()
        audit()


for i in range(8):
    threading.Thread(target=view, name="http-%d" % i).start()
time.sleep(0.6)
all_started.set()
os.write(1, b"ready\n")
time.sleep(600)
