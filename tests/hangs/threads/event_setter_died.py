"""The main thread waits for an Event, and the only other thread has died.

python: 2.7 3.4 3.12 3.15
verdict: finding
kind: no-waker
says: await_model
says: loaded
"""
import os
import threading

loaded = threading.Event()


def load():
    open("no such model")
    loaded.set()


def await_model():
    loaded.wait()


threading.Thread(target=load).start()
os.write(1, b"ready\n")
await_model()
