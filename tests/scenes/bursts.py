"""A job that works in bursts of under 0.1 ms, and sleeps between them. Python 2.7 to 3.x."""
import time

from common import say


def burst():
    total = 0
    for number in range(2000):
        total += number


say("ready")
while True:
    burst()
    time.sleep(0.0005)
