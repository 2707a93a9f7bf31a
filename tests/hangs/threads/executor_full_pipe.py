"""The main thread joins the pool's manager, which joins the feeder, which writes to a full pipe
that only this process could read.

python: 3.10
verdict: finding
kind: deadlock
says: pipe
"""
import concurrent.futures
import os
import time


def die(load):
    time.sleep(0.3)
    os._exit(1)


with concurrent.futures.ProcessPoolExecutor(1) as executor:
    for _ in range(4):
        executor.submit(die, bytes(1 << 20))
    os.write(1, b"ready\n")
