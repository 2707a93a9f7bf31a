"""Four workers of multiprocessing, one of which is stuck: workers.py SCENE. Python 2.7 to 3.x."""
import multiprocessing
import os
import sys
import time

from common import say


def load_batch(index):
    if index == 2:
        say("ready")
        say(str(os.getpid()))
        time.sleep(3600)


def step(index, barrier):
    load_batch(index)
    barrier.acquire()


def at_barrier():
    barrier = multiprocessing.Semaphore(0)
    workers = [multiprocessing.Process(target=step, args=(index, barrier)) for index in range(4)]
    for worker in workers:
        worker.start()
    workers[0].join()


def in_pool():
    multiprocessing.Pool(4).map(load_batch, range(4), 1)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
