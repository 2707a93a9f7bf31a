"""The parent holds a file lock, and reads the output of a tool that needs it.

python: 2.7 3.12
verdict: finding
kind: deadlock
says: db.lock
advice: file lock
"""
import fcntl
import os
import subprocess

with open("db.lock", "w") as file:
    fcntl.flock(file, fcntl.LOCK_EX)
    os.write(1, b"ready\n")
    subprocess.check_output(["flock", "db.lock", "true"])
