"""Four workers have inherited one held lock. That is one finding, not four.

python: 2.7 3.12
verdict: finding
kind: orphaned-lock
says: cache_lock
says: the same in processes
"""
import os
import threading
import time

cache_lock = threading.RLock()
held = threading.Event()


def refresh():
    with cache_lock:
        held.set()
        time.sleep(3600)


def look_up():
    with cache_lock:
        pass


threading.Thread(target=refresh).start()
held.wait()
for _ in range(4):
    if not os.fork():
        look_up()
os.write(1, b"ready\n")
os.wait()
