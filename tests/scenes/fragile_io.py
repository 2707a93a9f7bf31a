"""Python jobs that lose data if a stop interrupts their calls: fragile_io.py SCENE [PATH].

Each answers a line of input with its rounds of work so far, and how many of them went wrong.
Python 2.7 to 3.x."""
import os
import sys
import zlib

from common import say, start

counts = [0, 0]


def count(went_wrong):
    counts[1] += went_wrong
    counts[0] += 1


def answer():
    say("ready")
    while os.read(0, 1):
        say("%d %d" % tuple(counts))
    os._exit(0)


def writes(path):
    """This is what `print` does in an unbuffered Python 3, which ignores a short count."""
    fd, line = os.open(path, os.O_WRONLY), b"x" * 1000000
    while True:
        sum(range(20000))
        count(os.write(fd, line) != len(line))


def exists(path):
    while True:
        sum(range(3000))
        count(not os.path.exists(path))


def long_read():
    with open("/dev/urandom", "rb", 0) as source:
        while True:
            count(len(os.read(source.fileno(), 1 << 27)) != 1 << 27)


def long_computation(depth="0"):
    if int(depth):
        return list(map(long_computation, [int(depth) - 1]))
    data = os.urandom(1 << 16) * 1024
    count(False)
    while True:
        zlib.compress(data)


start(answer)
globals()[sys.argv[1]](*sys.argv[2:])
