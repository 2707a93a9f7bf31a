"""Ends process 7000, which is no descendant, and at once gives its PID to a child. It must be in a
PID namespace of its own: heir.py RECORDING."""
import os
import signal
import sys
import time


def is_recorded(name):
    return f'"{name}"' in open(sys.argv[1]).read()


def ancestor():
    while not is_recorded("ancestor"):
        time.sleep(0.01)


def heir():
    while not is_recorded("heir"):
        time.sleep(0.01)


ancestor()
os.kill(7000, signal.SIGKILL)
while not is_recorded("heir"):
    with open("/proc/sys/kernel/ns_last_pid", "w") as last:
        last.write("6999")
    if not (pid := os.fork()):
        if os.getpid() == 7000:
            heir()
        os._exit(0)
    os.waitpid(pid, 0)
