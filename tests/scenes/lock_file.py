"""Takes a lock on a file, or waits for it: lock_file.py flock|lockf|polling PATH."""
import fcntl
import sys
import time


def acquire(how, path):
    handle = open(path, "w")
    while how == "polling":
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return handle
        except BlockingIOError:
            time.sleep(100)
    getattr(fcntl, how)(handle, fcntl.LOCK_EX)
    return handle


print("ready", flush=True)
held = acquire(*sys.argv[1:])
sys.stdin.read()
