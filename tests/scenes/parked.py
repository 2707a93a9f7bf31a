# coding: utf-8
"""Parks threads of the kinds on which py-spy's output differs: named and nameless ones, one in a
package, one in a generator, and one that Python does not know. With the argument `spin`, a further
thread computes. Python 2.7 to 3.x.

The test makes the package `shop`, and puts it on PYTHONPATH."""
import ctypes
import sys
import threading

from common import park, say
from shop.orders.store import Store

try:
    from _thread import start_new_thread
except ImportError:
    from thread import start_new_thread

LIBC = ctypes.CDLL(None)


def items():
    yield park()


def collect():
    return [item for item in items()]


def spin():
    while True:
        pass


def start(name, function, *arguments):
    thread = threading.Thread(target=function, name=name, args=arguments)
    thread.daemon = True
    thread.start()


start("collects items", collect)
start("störe", Store().save, 7, "x" * 200, "more")
start_new_thread(lambda: park(), ())
LIBC.pthread_create(ctypes.byref(ctypes.c_ulong()), None, LIBC.pause, None)
say("ready")
for word in sys.argv[1:]:
    start(word, globals()[word])
park()
