"""Workers take turns with a Manager's Lock, which its server holds for them.

python: 2.7 3.4 3.12 3.15
verdict: none
"""
import multiprocessing
import os
import time


def save(lock):
    with lock:
        time.sleep(0.5)
        os.write(1, b"ready\n")
        while True:
            time.sleep(0.1)


if __name__ == "__main__":
    manager = multiprocessing.Manager()
    multiprocessing.Pool(3).map(save, [manager.Lock()] * 3)
