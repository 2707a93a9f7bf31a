# -*- coding: utf-8 -*-
"""Named threads, one of which each input line starts or stops working. Python 2.7 to 3.x.

The thread "grinder" does the work, calling crush from two callers. "poller" sleeps in epoll, and
six threads form an idle pool."""
import os
import select
import threading

from common import park, say, start

working = []
gate = threading.Lock()
gate.acquire()


def named(name, function):
    with open("/proc/thread-self/comm", "wb") as comm:
        comm.write(name.encode("utf-8"))
    threading.current_thread().name = name.encode("utf-8") if str is bytes else name
    function()


def crush(count):
    total = 0
    for number in range(count):
        total += number


def coarse():
    crush(30000)


def fine():
    crush(10000)


def rest():
    gate.acquire()


def grind():
    while True:
        rest()
        while working:
            coarse()
            fine()


def poll():
    select.epoll().poll()


def idle():
    park()


def abroad():
    park()


start(named, u"poller", poll)
start(named, u"日本語", abroad)
for index in range(6):
    start(named, u"pool-%d" % index, idle)
start(named, u"grinder", grind)
say("ready")
while os.read(0, 1):
    if working:
        working.pop()
    else:
        working.append(True)
        gate.release()
    say("done")
os._exit(7)
