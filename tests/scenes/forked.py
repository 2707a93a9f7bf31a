"""A forked child starts a native thread, which reuses the stack of a parent's Python thread."""
import ctypes
import os
import threading

from common import park, say, start

entered = threading.Event()


def only_in_the_parent():
    entered.set()
    park()


start(only_in_the_parent)
entered.wait()
if os.fork() == 0:
    libc = ctypes.CDLL(None)
    libc.prctl(0x59616D61, ctypes.c_ulong(-1))  # for Yama: PR_SET_PTRACER, any
    libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None)
    say("ready")
    say(str(os.getpid()))
park()
