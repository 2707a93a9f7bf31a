"""Blocks in a call from a loop that has run often enough for CPython's JIT to compile it."""
import os
import sys

from common import say


def rest(last):
    if last:
        say("ready")
        os.read(0, 1)


def loop():
    for number in range(100000):
        list(map(rest, [number == 99999]))


def outer():
    list(map(lambda _: loop(), [0]))


assert sys._jit.is_enabled()
outer()
