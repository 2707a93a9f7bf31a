"""Sets variables, and waits inside loops of each kind that counts: counters.py NAME=VALUE...
Python 2.7 to 3.x."""
import itertools
import os
import sys

from common import say


def innermost(secret):
    for turn in itertools.count(20):
        if turn == 23:
            say("ready")
            os.read(0, 1)


def batches(limit):
    with open(os.devnull):
        for number, _ in enumerate("abcdefghij"):
            if number == limit:
                global_step, max_steps = 1000 + limit, 5000
                innermost(global_step + max_steps)


os.environ.update(word.split("=") for word in sys.argv[1:])
try:
    numbers = xrange
except NameError:
    numbers = range
for lap in numbers(10, 99):
    if lap == 13:
        batches(7)
