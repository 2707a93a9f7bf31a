"""The main thread waits for an Event, and the thread that would set it has died.

python: 2.7 3.4 3.12 3.15
verdict: finding
kind: no-waker
says: await_model
says: loaded
"""
import logging
import os
import threading
import time

logging.basicConfig(filename="log", level=logging.INFO)


def heartbeat():
    while True:
        logging.info("alive")
        time.sleep(30)


loaded = threading.Event()


def load():
    open("no such model")
    loaded.set()


def await_model():
    loaded.wait()


threading.Thread(target=heartbeat).start()
threading.Thread(target=load).start()
os.write(1, b"ready\n")
await_model()
