# -*- coding: utf-8 -*-
"""Blocks in functions with many kinds of local variable. Each input line prints their reprs."""
import json
import os
import sys
import threading

from common import park, say, start


class Model(object):
    pass


class Count(int):
    pass


def thinned(container, *gone):
    for key in gone:
        container.remove(key) if isinstance(container, set) else container.pop(key)
    return container


def small(argument, default=2.5, *rest, **named):
    nothing, yes, no = None, True, False
    ints = [0, -1, 1 << 30, -(1 << 63), 10**18, 10**27 + 1]
    wide = -7**100
    floats = [0.0, -0.0, 0.1, 1e15, 1e16, 1e-4, 1.5e-5, 123456.789, 1 / 3.0, 5e-324, 1.7e308]
    special = float("inf"), float("-inf"), float("nan")
    texts = ["", "it's", 'say "it\'s"', "a\\b\t\n\r\x1b\x7f\0"]
    foreign = [u"café", u"读取", u"😀", u"\x9b\u202e\xa0\udc80"]
    raw = b"\xff\0'ok"
    tuples = (), (1,), (1, (2, [3]))
    mapping = {"rate": 0.5, 3: [None], (1, 2): {}}
    sets = set(), set([1, 2, 3]), frozenset(), frozenset(["a"])
    used = thinned(set([1, 2, 3]), 2), thinned({1: 2, 3: 4}, 1)
    loop = [1]
    loop.append(loop)
    deleted = 1
    del deleted
    captured = "in a cell"

    def inner():
        nonlocal_use = captured, argument
        arrive(nonlocal_use, sys._getframe(), sys._getframe(1))

    inner()
    return nothing, yes, no, ints, wide, floats, special, texts, foreign, raw, tuples, mapping, \
        sets, used


def large():
    model, count = Model(), Count(3)
    text, numbers, table = "x" * 10**6, list(range(10**5)), dict.fromkeys(range(10**5))
    long_number, huge_number, deep = 3**5000, -(1 << 10**6), [[[[[[1]]]]]]
    facts["ids"] = id(model), id(count)
    arrive(None)
    return text, numbers, table, long_number, huge_number, deep


def arrive(_, *frames):
    for frame in frames:
        facts[frame.f_code.co_name] = dict(
            (name, repr(value)) for name, value in frame.f_locals.items() if not callable(value))
    arrived.release()
    park()


facts, arrived = {}, threading.Semaphore(0)
start(lambda: small(1, 2.5, "more", key=4))
start(large)
arrived.acquire()
arrived.acquire()
say("ready")
while os.read(0, 1):
    say(json.dumps(facts))
