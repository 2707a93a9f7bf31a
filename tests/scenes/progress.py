"""Threads that do and do not make progress: progress.py FUNCTION... Python 2.7 to 3.x.

Two threads sleep for good. After a line of input, each named function starts in a thread too."""
import itertools
import os
import sys
import time

from common import park, say, start_named

done = []


def spinner():
    while not done:
        len(done)


def poller():
    while not done:
        time.sleep(0.005)


def counter():
    for step in itertools.count():
        time.sleep(0.005)


def walker():
    """Makes progress that shows only in its stack, which keeps growing. It has no variables."""
    time.sleep(0.1)
    walker()


start_named("parked", park)
start_named("dozing", time.sleep, 3600)
say("ready")
os.read(0, 1)
for name in sys.argv[1:]:
    start_named(name, globals()[name])
say("started")
os.read(0, 1)
