# -*- coding: utf-8 -*-
"""Threads that are blocked in many kinds of Python frame."""
import functools
import os
import select
import sys
import time

from common import enrol, park, serve, start


def generator():
    yield 1
    park()
    yield 2


def in_generator():
    return [item for item in (2 * item for item in generator())]


class Shape(object):
    def __init__(self):
        self.size = self.measured

    @property
    def measured(self):
        return sorted([2, 1], key=lambda item: self[item])

    def __getitem__(self, index):
        try:
            raise KeyError(index)
        except KeyError:
            functools.partial(time.sleep, 3600)()


def in_long_call():
    for attempt in range(3):
        if attempt < 2:
            continue
        max(1,
            2,
            park(),
            3)


def in_far_line():
    """Blocks where the line table's steps, of both line and offset, do not fit in a byte."""
    source = "a = [" + "park, " * 300 + "]" + "\n" * 700 + "park()\n" + "\n" * 300 + "b = 1\n"
    eval(compile(source, "<far>", "exec"), {"park": park})


def in_named(name, path):
    if sys.version_info[0] == 2:
        name = "plain"
    eval(compile("def %s():\n    park()\n%s()\n" % (name, name), path, "exec"), {"park": park})


def in_recursion(depth):
    return in_recursion(depth - 1) if depth else os.read(os.pipe()[0], 1)


def in_epoll():
    select.epoll().poll()


enrol()
for scene in in_generator, Shape, in_long_call, in_far_line, in_epoll:
    start(scene)
start(in_recursion, 50)
start(in_named, "größe", "/données/café.py")
start(in_named, "读取", "/数据/加载.py")
start(in_named, "𠀀", "/😀.py")
start(serve)
park()
