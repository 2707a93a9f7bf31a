"""The parent gives its child an hour to answer, by an alarm. The child waits for the parent.

python: 2.7 3.4 3.12
verdict: none
"""
import os
import signal
import subprocess


def give_up(number, frame):
    raise RuntimeError("no answer")


def probe():
    child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(3600)
    os.write(1, b"ready\n")
    child.stdout.read(1)


probe()
