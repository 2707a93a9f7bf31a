"""Nothing is wrong: a child that was forked from a threaded parent waits on a queue with no
timeout. A thread that it started after the fork fills that queue from a pipe, which the parent
writes to whenever a line comes on its standard input.

python: 2.7 3.12
verdict: none
"""
import multiprocessing
import sys
import time

from support import mark, ready, start_thread, wait_until_stuck

try:
    from queue import Queue
except ImportError:
    from Queue import Queue

inbox = Queue()


def heartbeat():
    while True:
        time.sleep(2)


def receive_orders(channel):
    while True:
        inbox.put(channel.recv())


def fill_orders(channel):
    start_thread(receive_orders, channel)
    while True:
        order = inbox.get()
        channel.send(order.upper())
        mark("filled")


def main():
    start_thread(heartbeat)
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.Process(target=fill_orders, args=(theirs,))
    child.daemon = True
    child.start()
    theirs.close()
    ours.send("teapot")
    ours.recv()
    wait_until_stuck("filled")
    ready()
    for order in iter(sys.stdin.readline, ""):
        ours.send(order)
        ours.recv()


if __name__ == "__main__":
    main()
