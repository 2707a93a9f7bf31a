r"""One of two workers never returns from its task, and the parent waits for that future.

python: 3.12
verdict: summary
says: \bwork\b
"""
import concurrent.futures as cf
import os
import threading


def work(i):
    if i == 5:
        os.write(1, b"ready\n")
        threading.Event().wait()


if __name__ == "__main__":
    with cf.ProcessPoolExecutor(2) as e:
        list(e.map(work, range(20)))
