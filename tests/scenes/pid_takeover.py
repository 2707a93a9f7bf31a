"""Kills the unrelated process 7000, and at once starts a child with that PID. It must run in a PID
namespace of its own: pid_takeover.py RECORDING."""
import os
import signal
import sys
import time


def is_recorded(name):
    return f'"{name}"' in open(sys.argv[1]).read()


def parent():
    while not is_recorded("parent"):
        time.sleep(0.01)


def new_owner():
    while not is_recorded("new_owner"):
        time.sleep(0.01)


parent()
os.kill(7000, signal.SIGKILL)
while not is_recorded("new_owner"):
    with open("/proc/sys/kernel/ns_last_pid", "w") as last:
        last.write("6999")
    if not (pid := os.fork()):
        if os.getpid() == 7000:
            new_owner()
        os._exit(0)
    os.waitpid(pid, 0)
