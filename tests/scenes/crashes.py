"""Crashes in C after a line of input: crashes.py LIBRARY FUNCTION [HOW]... Python 2.7 to 3.x."""
import ctypes
import os
import sys
import threading

from common import park, say, start_named

library, how = ctypes.CDLL(sys.argv[1]), sys.argv[3:]


def step(batch):
    getattr(library, sys.argv[2])()  # the line that leads to it


def work():
    step(17)


if "faulthandler" in how:
    import faulthandler
    faulthandler.enable()
for word in how:
    if word.startswith("handle_"):
        getattr(library, word)()
start_named("parked", park)
say("ready")
os.read(0, 1)
if "survive" in how:
    say("survived %d" % library.survive(50))
if "wait" in how:
    os.read(0, 1)
if "workers" in how:
    for index in range(6):
        if not os.fork():
            if index == 4:
                work()
            os._exit(0)
    say(" ".join(str(status) for status in sorted(os.wait()[1] & 127 for _ in range(6))))
elif "thread" in how:
    thread = threading.Thread(target=work, name="trainer")
    thread.start()
    thread.join()
else:
    work()
