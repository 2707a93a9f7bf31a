"""Makes two long native calls in turn, each from a function of its own, and then runs Python.

    python alternating_calls.py LIBRARY

LIBRARY is built from programs/native_calls.c. The second call keeps the GIL.
"""
import ctypes
import sys

from common import say


def first(call=ctypes.CDLL(sys.argv[1]).native_first):
    call(23)


def second(call=ctypes.PyDLL(sys.argv[1]).native_second):
    call(17)


def third():
    for _ in range(100000):
        pass


say("ready")
while True:
    first()
    second()
    third()
