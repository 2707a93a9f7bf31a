"""System calls that a careless ptrace stop makes fail or return early: fragile.py SCENE."""
import os
import select
import sys
import time

from common import park, say, start


def epoll():
    waiter = select.epoll()
    waiter.register(0, select.EPOLLIN)
    say("ready")
    waiter.poll()
    say("woke")


def epoll_beside_children():
    """Children exit while another thread is in epoll. The main thread sleeps throughout, so
    lwpstack has no need to stop it."""
    for index in range(200):
        if os.fork() == 0:
            time.sleep(0.2 + index * 0.005)
            os._exit(0)
    for _ in range(20):
        start(park)
    start(epoll)
    park()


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
