# -*- coding: utf-8 -*-
"""Suspended greenlets on two threads, and one that runs. Each input line prints the frames that
gr_frame gives for each suspended one. Python 2.7 to 3.x."""
import gc
import json
import os
import sys

from greenlet import getcurrent, greenlet

from common import chain, say, start_named

if sys.argv[1:]:
    sys.modules["greenlet"].__version__ = sys.argv[1]
made = {}


class Named(greenlet):
    pass


def suspend(_=None):
    getcurrent().parent.switch()


def through_native_code():
    min([1], key=suspend)


def numbers():
    yield 1
    suspend()


def in_generator():
    for _ in numbers():
        pass


def recurse(depth):
    return max([depth - 1], key=recurse) if depth else suspend()


def make(name, function, *arguments):
    made[name] = Named(function)
    made[name].name = name
    made[name].switch(*arguments)


def other_thread():
    make(u"elsewhere 读", through_native_code)
    os.write(started[1], b"x")
    os.read(os.pipe()[0], 1)


def leaf(_):
    say("ready")
    while os.read(0, 1):
        say(json.dumps([[name, list(chain(one.gr_frame))] for name, one in made.items()]))


def body():
    min([1], key=leaf)


def launch(_):
    greenlet(body).switch()


def outer():
    max([1], key=launch)


make("native", through_native_code)
make("generator", in_generator)
make("deep", recurse, 40)
unstarted, finished = Named(suspend), Named(lambda: None)
finished.switch()
for _ in range(50):
    Named(suspend).switch()
gc.collect()
started = os.pipe()
start_named("other", other_thread)
os.read(started[0], 1)
made["main"] = getcurrent()
outer()
