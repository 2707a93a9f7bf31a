"""The child submits a task to an executor whose thread did not come along in the fork. Another of
its threads is busy.

python: 3.4 3.12 3.15
verdict: finding
kind: orphaned-lock
says: render
says: executor did not come along in the fork
"""
import os
import threading
from concurrent.futures import ThreadPoolExecutor

executor = ThreadPoolExecutor(1)
executor.submit(int).result()


def render():
    future = executor.submit(int)
    os.write(1, b"ready\n")
    future.result()


if os.fork():
    os.wait()
threading.Thread(target=os.read, args=(0, 1)).start()
render()
