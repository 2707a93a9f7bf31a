"""The main thread stops the world, and waits for a thread that cannot stop as it waits for a mutex
that the main thread holds.

python: 3.13t 3.14t
verdict: finding
kind: deadlock
says: attached
"""
import ctypes
import gc
import os
import threading
import time

lock = ctypes.PyDLL(None).pthread_mutex_lock  # PyDLL calls stay attached
mutex = ctypes.create_string_buffer(64)
lock(mutex)
threading.Thread(target=lock, args=(mutex,), name="attached").start()
# The mutex reads 2 once it has a waiter.
while mutex.raw[0] != 2:
    time.sleep(0.01)
os.write(1, b"ready\n")
gc.collect()
