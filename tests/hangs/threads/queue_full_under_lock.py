"""The producer puts on a full Queue while it holds the lock that the consumer needs.

python: 2.7 3.12
verdict: finding
says: held by MainThread
advice: Release the lock
"""
import os
import sys
import threading

rows = __import__("queue" if sys.version_info > (3,) else "Queue").Queue(1)
lock = threading.Lock()


def drain():
    while True:
        rows.get()
        with lock:
            pass


def add(count):
    with lock:
        os.write(1, b"ready\n")
        for row in range(count):
            rows.put(row)


threading.Thread(target=drain).start()
add(9)
