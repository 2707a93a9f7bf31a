"""Compiles, runs and frees function after function, so that code objects reuse their addresses."""
from common import say


def even():
    sum(range(30000))


def odd():
    sum(range(30000))


say("ready")
for number in range(100000, 999999):
    space = {"call": odd if number % 2 else even}
    eval(compile("def made_%d(): call()\nmade_%d()" % (number, number), "<made>", "exec"), space)
    space.clear()
