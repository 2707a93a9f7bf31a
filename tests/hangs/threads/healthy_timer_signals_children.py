"""Timers in the parent open a Lock and set an Event of multiprocessing, which children wait for.

python: 2.7 3.4 3.12
verdict: none
"""
import multiprocessing
import os
import sys
import threading
import time

context = multiprocessing.get_context("fork") if sys.version_info > (3,) else multiprocessing


def pass_gate(gate):
    gate.acquire()


def await_start(start):
    start.wait()


def run(wait, signal, give):
    child = context.Process(target=wait, args=(signal,))
    child.start()
    threading.Timer(3600, give).start()
    child.join()


if os.fork():
    gate = context.Lock()
    gate.acquire()
    run(pass_gate, gate, gate.release)
elif os.fork():
    start = context.Event()
    run(await_start, start, start.set)
else:
    time.sleep(1)
    os.write(1, b"ready\n")
    time.sleep(3600)
