"""Stacks in which Python and C call each other in turn: crossings.py LIBRARY SCENE."""
import ctypes
import sys

library = ctypes.CDLL(sys.argv[1])
Callback = ctypes.CFUNCTYPE(None)


def innermost():
    library.block_in_c()


def produce():
    yield library.cross_twice(Callback(innermost))


def consume():
    for _ in produce():
        pass


def helper():
    consume()


def woven():
    library.cross_over(Callback(helper))


def many(depth=40):
    library.cross_over(Callback(lambda: many(depth - 1) if depth else innermost()))


def by_signal():
    library.cross_by_signal(Callback(innermost))


def smashed():
    library.smash_and_block()


globals()[sys.argv[2]]()
