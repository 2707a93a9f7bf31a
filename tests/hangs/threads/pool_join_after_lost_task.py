"""Pool.join waits for a task whose worker has died.

python: 2.7 3.4 3.12 3.15
verdict: finding
kind: lost-task
says: finish
"""
import multiprocessing
import os
import sys

context = multiprocessing.get_context("fork") if sys.version_info > (3,) else multiprocessing


def finish(pool):
    pool.close()
    os.write(1, b"ready\n")
    pool.join()


pool = context.Pool(2)
pool.apply_async(os._exit, (1,))
finish(pool)
