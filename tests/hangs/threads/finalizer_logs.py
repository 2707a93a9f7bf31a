"""A finalizer runs inside Queue.get, and waits for the queue's mutex, which its own thread holds.

python: 2.7 3.4 3.12
verdict: finding
kind: deadlock
says: sender
"""
import gc
import logging
import os
import threading

try:
    import queue
except ImportError:
    import Queue as queue


class Outbox(queue.Queue):
    def _get(self):  # only pins down the moment of the collection
        gc.collect()
        return queue.Queue._get(self)


outbox = Outbox()
emitting = threading.Event()


class Forward(logging.Handler):
    def emit(self, record):
        emitting.set()
        outbox.put(record)


class Noisy(object):
    def __del__(self):
        logging.error("dropped")


logging.getLogger().addHandler(Forward())
gc.disable()
ring = [Noisy()]
ring.append(ring)
del ring
outbox.put(0)
threading.Thread(target=outbox.get, name="sender").start()
emitting.wait()
os.write(1, b"ready\n")
logging.error("next")
