"""The child waits at a Barrier for a thread that the fork has left behind.

python: 3.4 3.8 3.11 3.15
verdict: finding
kind: no-waker
says: meet
says: fork
"""
import os
import threading
import time

barrier = threading.Barrier(2)


def partner():
    time.sleep(3600)
    barrier.wait()


def heartbeat():
    while True:
        time.sleep(30)


def meet():
    barrier.wait()


threading.Thread(target=partner).start()
time.sleep(0.2)
if not os.fork():
    threading.Thread(target=heartbeat).start()
    os.write(1, b"ready\n")
    meet()
os.wait()
