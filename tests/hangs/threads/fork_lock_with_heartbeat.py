"""The child waits for a lock that another thread held at the fork. Its heartbeat thread never
touches that lock.

python: 2.7 3.4 3.12 3.15
verdict: finding
kind: orphaned-lock
says: buf_lock
says: fork
"""
import logging
import multiprocessing
import os
import sys
import threading
import time
import warnings


def start_daemon(**options):
    thread = threading.Thread(**options)
    thread.daemon = True
    thread.start()


context = multiprocessing.get_context("fork") if sys.version_info > (3,) else multiprocessing
warnings.simplefilter("ignore")


shipping, forked = threading.Event(), threading.Event()


class Ship(logging.Handler):
    buf_lock = threading.Lock()

    def handle(self, record):
        with self.buf_lock:
            shipping.set()
            forked.wait()


log = logging.getLogger("app")
log.addHandler(Ship())
log.setLevel(10)
threading.Thread(target=lambda: log.info("x"), name="logger").start()
shipping.wait()


def work():
    start_daemon(target=time.sleep, args=(9999,), name="heartbeat")
    log.info("child starts")


p = context.Process(target=work)
p.start()
forked.set()
os.write(1, b"ready\n")
p.join()
