"""Threads asleep in C that is built with frame pointers, and one in epoll. Python 3.

    python frame_pointer_threads.py LIBRARY THREADS

LIBRARY is built from programs/native_calls.c.
"""
import ctypes
import select
import sys
import threading
import time

threading.stack_size(1 << 18)
for target in [ctypes.CDLL(sys.argv[1]).nap] * int(sys.argv[2]) + [select.epoll().poll]:
    threading.Thread(target=target, daemon=True).start()
print("ready", flush=True)
time.sleep(9999)
