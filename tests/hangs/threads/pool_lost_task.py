"""The main thread waits for a result that cannot come: the worker that had the task is gone, and
all others are idle.

python: 2.7 3.4 3.12 3.15
verdict: finding
kind: lost-task
says: result|task
says: worker
never: odd-one-out
"""
import multiprocessing
import os
import sys

context = multiprocessing.get_context("fork") if sys.version_info > (3,) else multiprocessing
pool = context.Pool(2)
answer = pool.apply_async(sys.exit, (3,))
os.write(1, b"ready\n")
answer.get()
