"""A deep stack in which every frame has locals that are slow to read."""
import sys

from common import park, say


def drained():
    table = set(range(100000))
    for number in range(99999):
        table.discard(number)
    return table


def descend(depth, table, number):
    if depth:
        return descend(depth - 1, table, number + 1)
    say("ready")
    park()


sys.setrecursionlimit(10000)
descend(3000, drained(), 7**10000)
