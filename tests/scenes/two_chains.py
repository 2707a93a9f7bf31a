"""Alternates quickly between two call chains that share no function."""
from common import say


def left_3():
    return sum(range(20))


def left_2():
    return left_3()


def left_1():
    return list(map(lambda _: left_2(), [0]))


def right_3():
    yield sum(range(20))


def right_2():
    return list(right_3())


def right_1():
    return right_2()


say("ready")
while True:
    left_1()
    right_1()
