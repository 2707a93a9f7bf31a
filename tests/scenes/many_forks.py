"""Forked copies of one interpreter, all asleep. Python 3.

    python many_forks.py PROCESSES
"""
import os
import sys
import time

for _ in range(int(sys.argv[1]) - 1):
    if not os.fork():
        break
else:
    print("ready", flush=True)
time.sleep(9999)
