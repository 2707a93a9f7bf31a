"""All workers of a pool wait for futures that are queued behind them in that pool.

python: 3.4 3.6 3.12 3.15
verdict: finding
kind: deadlock
says: render_page
says: pool|executor
"""
import os
import threading
from concurrent.futures import ThreadPoolExecutor

pool = ThreadPoolExecutor(3)
all_started = threading.Barrier(3)


def thumbnail(i):
    return i


def render_page(i):
    all_started.wait()
    return pool.submit(thumbnail, i).result()


pages = [pool.submit(render_page, i) for i in range(3)]
os.write(1, b"ready\n")
for p in pages:
    p.result()
