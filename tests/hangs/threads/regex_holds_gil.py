"""One match of a regular expression keeps the GIL, and every other thread starves.

python: 2.7 3.4 3.12
busy: yes
verdict: summary
says: validate
says: GIL
"""
import os
import re
import threading
import time


def start_daemon(**options):
    thread = threading.Thread(**options)
    thread.daemon = True
    thread.start()


NAME = re.compile(r"^(\w+\s?)+$")


def validate(s):
    return NAME.match(s)


def handle(i):
    if i == 0:
        time.sleep(0.2)
        os.write(1, b"ready\n")
        validate("a" * 60 + "!")
    while True:
        time.sleep(0.01)


for i in range(4):
    start_daemon(target=handle, args=(i,), name="http-%d" % i)
time.sleep(9999)
