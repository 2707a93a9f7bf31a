"""Locks a file and sleeps: LOCKED=FILE file_lock_holder.py flock|posix|ofd."""
import fcntl
import os
import struct
import sys
import time

from common import say

with open(os.environ["LOCKED"], "w+") as file:
    if sys.argv[1] == "flock":
        fcntl.flock(file, fcntl.LOCK_SH)
    elif sys.argv[1] == "posix":
        fcntl.lockf(file, fcntl.LOCK_EX, 10, 100)
    else:
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
    say("ready")
    time.sleep(3600)
