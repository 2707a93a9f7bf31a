"""Two threads take two locks in opposite order, with acquire and not in `with` blocks.

python: 2.7 3.4 3.12 3.15
verdict: finding
kind: deadlock
says: transfer
says: savings
"""
import os
import threading
import time

checking, savings = threading.Lock(), threading.Lock()
arrived = []


def transfer(source, target):
    source.acquire()
    try:
        arrived.append(source)
        while len(arrived) < 2:
            time.sleep(0.01)
        target.acquire()
        target.release()
    finally:
        source.release()


for locks in (checking, savings), (savings, checking):
    threading.Thread(target=transfer, args=locks).start()
os.write(1, b"ready\n")
time.sleep(3600)
