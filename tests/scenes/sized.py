"""THREADS idle threads, and one more that recurses DEPTH frames deep: sized.py THREADS DEPTH."""
import sys
import threading

from common import park, say, start


def descend(depth):
    if depth:
        return descend(depth - 1)
    say("ready")
    park()


threading.stack_size(256 << 10)
for _ in range(int(sys.argv[1])):
    start(park)
sys.setrecursionlimit(int(sys.argv[2]) + 100)
threading.stack_size(256 << 20)
start(descend, int(sys.argv[2]))
park()
