"""Each input line takes the main thread one frame deeper, while forty other threads sleep. At every
third line, a thread also starts and exits."""
import os

from common import park, say, start


def step(depth):
    os.read(0, 1)
    if depth % 3 == 0:
        start(len, "")
    say("moved")
    step(depth + 1)


for _ in range(40):
    start(park)
say("ready")
step(1)
