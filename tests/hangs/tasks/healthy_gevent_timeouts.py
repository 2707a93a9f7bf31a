"""Nothing is wrong, as a timeout or a supervisor will break each cycle of greenlets. One more
greenlet takes its own lock again, to wait for another's signal.

python: web web-2.7
verdict: none
"""
import os
import threading

import gevent.monkey

gevent.monkey.patch_all()
HOUR = 3600


def take(first, second, seconds):
    with first, gevent.Timeout(seconds):
        gevent.sleep(0.01)
        with second:
            pass


def join_while_holding(lock):
    with lock:
        gevent.joinall([gevent.spawn(take, lock, lock, None)], timeout=HOUR)


def supervise(one, other):
    greenlets = [gevent.spawn(take, one, other, None), gevent.spawn(take, other, one, None)]
    gevent.joinall(greenlets, timeout=HOUR)
    gevent.killall(greenlets)


def await_signal(lock):
    with lock:
        lock.acquire()


one, other, signal = threading.Lock(), threading.Lock(), threading.Lock()
kept = [gevent.spawn(take, one, other, HOUR), gevent.spawn(take, other, one, None),
        gevent.spawn(join_while_holding, threading.Lock()), gevent.spawn(await_signal, signal),
        gevent.spawn(supervise, threading.Lock(), threading.Lock()),
        gevent.spawn_later(HOUR, signal.release)]
gevent.sleep(0.1)
os.write(1, b"ready\n")
gevent.sleep(HOUR)
