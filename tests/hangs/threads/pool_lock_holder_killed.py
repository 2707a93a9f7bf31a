"""The new worker waits for the task queue's read lock, whose holder was killed.

python: 2.7 3.4 3.12 3.15
verdict: finding
kind: orphaned-lock
says: lock
never: odd-one-out
"""
import multiprocessing
import os
import signal
import sys
import time

context = multiprocessing.get_context("fork") if sys.version_info > (3,) else multiprocessing
pool = context.Pool(1)
victim = pool.apply(os.getpid)
while not pool._inqueue._rlock._semlock._is_zero():
    time.sleep(0.01)
os.kill(victim, signal.SIGKILL)
while os.path.exists("/proc/%d" % victim):
    time.sleep(0.01)
answer = pool.apply_async(abs, (-1,))
os.write(1, b"ready\n")
answer.get()
