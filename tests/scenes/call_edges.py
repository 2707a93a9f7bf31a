"""Changes its stack as fast as it can. Each line that calls a function names it, so the source
tells which stacks are possible. Python 2.7 to 3.x."""
from common import say

DEPTH = 40


def add():
    total = 0
    for number in range(4):
        total += number
    return total


def pack():
    return [1, 2]


def left():
    return add()


def right():
    return pack()


def plain_calls():
    left()
    right()


def produce():
    for _ in range(3):
        yield add()


def relay():
    for item in produce():
        yield item


def offer():
    for _ in range(3):
        yield pack()


def generators():
    sum(relay())
    for _ in offer():
        pass


def fail():
    raise KeyError(0)


def guard():
    try:
        fail()
    except KeyError:
        right()
        raise


def exceptions():
    try:
        guard()
    except KeyError:
        left()


def weigh(_):
    return add()


def wrap(_):
    return pack()


def callbacks():
    min((1, 2, 3), key=weigh)
    list(map(wrap, (1, 2, 3)))


def dig(levels):
    return dig(levels - 1) if levels else bottom()


def climb(levels):
    return climb(levels - 1) if levels else pack()


def bottom():
    return add()


def recursion():
    dig(DEPTH - 1)
    climb(DEPTH // 2)


def work():
    while True:
        for _ in range(400):
            plain_calls()
        for _ in range(80):
            generators()
        for _ in range(100):
            exceptions()
        for _ in range(80):
            callbacks()
        for _ in range(30):
            recursion()


say("ready")
work()
