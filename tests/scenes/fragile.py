"""Programs that a careless stop kills or cuts short: fragile.py SCENE."""
import os
import select
import sys
import time

from witness import say


def epoll():
    waiter = select.epoll()
    waiter.register(0, select.EPOLLIN)
    say("ready")
    waiter.poll()
    say("woke")


def event_loop():
    waiter = select.epoll()
    waiter.register(0, select.EPOLLIN)
    say("ready")
    while not waiter.poll(0.001):
        sum(range(int(time.time() * 1e6) % 20000))
    say("woke")


def pipe_write():
    say("ready")
    sys.stderr.write("wrote %d\n" % os.write(1, b"x" * (1 << 20)))


def timeouts():
    say("ready")
    select.epoll().poll(0.3)
    select.poll().poll(300)
    select.select([], [], [], 0.3)
    time.sleep(0.3)


globals()[sys.argv[1]]()
