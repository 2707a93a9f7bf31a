"""Never has the same stack twice: it recurses at random, in new functions and new threads."""
import itertools
import random
import threading

from common import say


def left(depth):
    descend(depth)


def right(depth):
    descend(depth)


def descend(depth):
    if depth:
        return random.choice([left, right])(depth - 1)
    sum(range(20000))


def explore(number):
    space = {"descend": descend}
    exec("def made_%d(): descend(60)" % number, space)
    for _ in range(20):
        space["made_%d" % number]()


say("ready")
for number in itertools.count():
    thread = threading.Thread(target=explore, args=(number,))
    thread.start()
    thread.join()
