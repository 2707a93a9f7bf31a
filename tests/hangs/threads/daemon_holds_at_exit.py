"""A finalizer at exit waits for a lock whose holder, a daemon thread, was parked for good by the
shutdown.

python: 3.14
verdict: finding
kind: orphaned-lock
says: guard
"""
import gc
import os
import threading
import time

guard = threading.Lock()


def tick(guard, sleep):
    with guard:
        while True:
            sleep(0.01)


class Closer:
    def __del__(self, guard=guard, write=os.write):
        write(1, b"ready\n")
        with guard:
            pass


threading.Thread(target=tick, args=(guard, time.sleep), name="ticker", daemon=True).start()
while not guard.locked():
    time.sleep(0.01)
gc.collect()
ring = [Closer()]
ring.append(ring)
del ring
