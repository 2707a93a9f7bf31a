"""Crashes on a pool's thread after a line of input: pool_crash.py LIBRARY openmp|executor."""
import ctypes
import os
import sys
import time

from common import park, say, start_named

library = ctypes.CDLL(sys.argv[1])


def openmp():
    library.multiply()


def executor():
    from concurrent.futures import ThreadPoolExecutor
    pool = ThreadPoolExecutor(1)
    pool.submit(time.sleep, 0.2)
    pool.submit(ctypes.string_at, 8).result()


start_named("parked", park)
say("ready")
os.read(0, 1)
globals()[sys.argv[2]]()
