"""Two threads take two locks in opposite order, in a function that also releases a semaphore.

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
arrived = threading.Semaphore(0)
go = threading.Event()


def transfer(source, target):
    with source:
        arrived.release()
        go.wait()
        with target:
            pass


for locks in (checking, savings), (savings, checking):
    threading.Thread(target=transfer, args=locks).start()
    arrived.acquire()
go.set()
os.write(1, b"ready\n")
time.sleep(3600)
