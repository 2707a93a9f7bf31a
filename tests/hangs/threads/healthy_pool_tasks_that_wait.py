"""The tasks of two pools wait for input, which makes their workers look idle.

python: 2.7 3.4 3.12
verdict: none
"""
import multiprocessing.pool
import os
import socket
import sys
import threading
import time

context = multiprocessing.get_context("fork") if sys.version_info > (3,) else multiprocessing
queue = __import__("queue" if sys.version_info > (3,) else "Queue")


def await_client():
    listener = socket.socket()
    listener.bind(("127.0.0.1", 0))
    listener.listen(1)
    listener.accept()


def collect(result):
    result.get()


processes = context.Pool(2)
threads = multiprocessing.pool.ThreadPool(2)
more_threads = multiprocessing.pool.ThreadPool(2)
inbox, simple_inbox = queue.Queue(), getattr(queue, "SimpleQueue", queue.Queue)()
for result in (processes.apply_async(await_client), threads.apply_async(inbox.get),
               more_threads.apply_async(simple_inbox.get)):
    threading.Thread(target=collect, args=(result,)).start()
time.sleep(1)
os.write(1, b"ready\n")
time.sleep(3600)
inbox.put(1)
simple_inbox.put(1)
