r"""A loop tries again and again to lock a file that another process has locked.

python: 2.7 3.4 3.12 3.15
verdict: summary
says: polling in take_turn
says: lock file .*journal, held by process \d+ \(flock
"""
import fcntl
import os
import subprocess
import time

holder = subprocess.Popen(
    ["flock", "journal", "sh", "-c", "echo; exec sleep 3600"], stdout=subprocess.PIPE
)
holder.stdout.readline()


def take_turn():
    with open("journal") as journal:
        while True:
            try:
                return fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except IOError:
                time.sleep(0.5)


os.write(1, b"ready\n")
take_turn()
