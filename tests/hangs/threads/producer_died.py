"""The main thread waits on a Queue, and the thread that would fill it has died.

python: 2.7 3.4 3.12 3.15
verdict: finding
kind: no-waker
says: await_model
says: loaded
"""
import logging
import os
import sys
import threading
import time

logging.basicConfig(filename="log", level=logging.INFO)
loaded = __import__("queue" if sys.version_info > (3,) else "Queue").Queue()


def heartbeat():
    while True:
        logging.info("alive")
        time.sleep(30)


def load():
    loaded.put(open("no such model"))


def await_model():
    loaded.get()


threading.Thread(target=heartbeat).start()
threading.Thread(target=load).start()
os.write(1, b"ready\n")
await_model()
