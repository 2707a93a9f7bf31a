"""Jobs that stall, and jobs that only seem to: stalls.py SCENE LIBRARY. Python 2.7 to 3.x."""
import ctypes
import os
import select
import shutil
import subprocess
import sys
import threading
import time

from common import say, start_named

library = ctypes.CDLL(sys.argv[2])


def long_calls():
    while True:
        library.compute(60)


def long_sleeps():
    while True:
        time.sleep(0.06)


def busy_worker():
    start_named("worker", long_calls).join()


def spin():
    library.spin()


def patient():
    threading.Event().wait(3600)


def joins_briefly():
    thread = start_named("stuck", threading.Event().wait)
    while True:
        thread.join(0.02)


def trickle():
    source = subprocess.Popen(["sh", "-c", "while echo; do sleep 0.1; done"],
                              stdout=subprocess.PIPE)
    shutil.copyfileobj(source.stdout, open(os.devnull, "wb"), 1)


def polls_pipe():
    while not select.select([0], [], [], 0.02)[0]:
        pass


def drains_pipe():
    source = subprocess.Popen(["sh", "-c", "while echo; do sleep 0.1; done"],
                              stdout=subprocess.PIPE)
    while True:
        if select.select([source.stdout], [], [], 0.02)[0]:
            os.read(source.stdout.fileno(), 1)


def sleeps_past_the_limit():
    while True:
        subprocess.call(["sleep", "3"])


def now_and_then():
    while os.read(0, 1):
        say("woke")


def cross(outer, inner, arrived):
    with outer:
        arrived.append(None)
        while len(arrived) < 2:
            time.sleep(0.001)
        with inner:
            pass


def deadlock_beside_work():
    first, second, arrived = threading.RLock(), threading.RLock(), []
    start_named("loader", cross, first, second, arrived)
    start_named("saver", cross, second, first, arrived)
    long_sleeps()


say("ready")
globals()[sys.argv[1]]()
