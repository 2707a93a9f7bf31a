"""The parent joins a child whose feeder thread writes to a full pipe that only the parent would
read.

python: 2.7 3.4 3.12 3.14
verdict: finding
kind: deadlock
says: pipe
"""
import multiprocessing
import os


def produce(results):
    results.put(b"x" * (1 << 20))


if __name__ == "__main__":
    results = multiprocessing.Queue()
    child = multiprocessing.Process(target=produce, args=(results,))
    child.start()
    os.write(1, b"ready\n")
    child.join()
    results.get()
