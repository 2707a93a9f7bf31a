# -*- coding: utf-8 -*-
"""Threads that have names, hold the GIL or collect garbage: thread_roles.py SCENE [LIBRARY]."""
import ctypes
import gc
import json
import os
import sys
import threading

from common import own_tid, park, say, start


class Worker(threading.Thread):
    def __init__(self, name, prepare=None):
        threading.Thread.__init__(self, name=name)
        self.daemon = True
        self.enrolled = threading.Event()
        if prepare:
            prepare(self)

    def run(self):
        self.tid = own_tid()
        self.enrolled.set()
        park()


def outgrow(thread):
    for index in range(100):
        setattr(thread, "extra_%d" % index, index)


def names():
    """Starts a thread for each way in which CPython stores an instance's attributes. Input lines
    alternate between printing the threads' names and renaming the first thread."""
    workers = [Worker("plain"), Worker("with a dict", vars), Worker("outgrown", outgrow),
               Worker("größe 读取"), Worker(None)]
    if sys.argv[2:]:
        workers = [Worker("\0" * 5000)]
    for worker in workers:
        worker.start()
        worker.enrolled.wait()
    say("ready")
    while os.read(0, 1):
        known = dict((worker.tid, worker.name) for worker in workers)
        known[os.getpid()] = threading.current_thread().name
        say(json.dumps(known))
        os.read(0, 1)
        workers[0].name = "renamed"
        say("done")


def gil():
    """The main thread blocks in C with the GIL held. After a line of input, the last thread wakes
    and waits for the GIL."""
    if "SWITCH_INTERVAL" in os.environ and sys.version_info > (3,):
        sys.setswitchinterval(float(os.environ["SWITCH_INTERVAL"]))
    start(park)
    start(os.read, 0, 1)
    say("ready")
    os.read(int(os.environ["GATE"]), 1)
    ctypes.PyDLL(sys.argv[2]).block_in_c()


class Cycle(object):
    def __init__(self):
        self.me = self


def collection():
    """One thread has finished a garbage collection. Another is blocked inside one, in a weakref
    callback."""
    import weakref

    def collected_before():
        gc.collect()
        done.set()
        park()

    def finalize(_):
        say("ready")
        park()

    def collecting():
        done.wait()
        reference = weakref.ref(Cycle(), finalize)
        if sys.argv[2] == "asked":
            gc.collect()
        litter = [reference]
        while True:
            litter.append([])

    done = threading.Event()
    start(collected_before)
    start(collecting)
    park()


globals()[sys.argv[1]]()
