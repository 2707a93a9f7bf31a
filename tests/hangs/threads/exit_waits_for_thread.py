"""The program has finished, and its exit waits for the one thread that is no daemon.

python: 2.7 3.4 3.12 3.15
verdict: summary
says: metrics
says: exit|shut
"""
import os
import threading
import time

try:
    import queue
except ImportError:
    import Queue as queue


def start_daemon(**options):
    thread = threading.Thread(**options)
    thread.daemon = True
    thread.start()


q = queue.Queue()


def flush_metrics():
    while True:
        q.get()


def tick():
    while True:
        time.sleep(5)


threading.Thread(target=flush_metrics, name="metrics").start()
for i in range(3):
    start_daemon(target=tick, name="bg-%d" % i)
os.write(1, b"ready\n")
