"""The child's heartbeat has the identity and the stack of the thread that held a file's lock.

python: 3.4 3.8 3.12 3.15
verdict: finding
kind: orphaned-lock
says: report
says: fork
"""
import os
import threading
import time

log = open(os.pipe()[1], "wb")


def heartbeat():
    while True:
        time.sleep(30)


def report():
    log.write(b"started")


threading.Thread(target=log.write, args=(b"x" * 1000000,)).start()
time.sleep(0.3)
if not os.fork():
    threading.Thread(target=heartbeat).start()
    os.write(1, b"ready\n")
    report()
os.wait()
