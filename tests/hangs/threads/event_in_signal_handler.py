"""A signal handler waits for a multiprocessing Event's lock, which its own thread holds.

python: 3.4 3.12
verdict: finding
kind: deadlock
says: on_alarm
"""
import multiprocessing
import os
import signal

stop = multiprocessing.get_context("fork").Event()


def on_alarm(number, frame):
    if (
        frame.f_code.co_name == "is_set" and stop._cond._lock._semlock._is_mine()
    ):  # only picks the moment
        signal.setitimer(signal.ITIMER_REAL, 0)
        os.write(1, b"ready\n")
        stop.set()


signal.signal(signal.SIGALRM, on_alarm)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.001)
while not stop.is_set():
    pass
