"""The child waits for the GIL, whose holder did not come along in the fork.

python: 2.7 3.4 3.12
verdict: finding
kind: orphaned-lock
says: GIL
says: fork
"""
import ctypes
import os
import subprocess
import tempfile
import threading

folder = tempfile.mkdtemp()
with open(os.path.join(folder, "case.c"), "w") as f:
    f.write("#include <unistd.h>\nint slow_fork(void) { usleep(200000); return fork(); }\n")
subprocess.check_call(["gcc", "-shared", "-fPIC", "-o", folder + "/libcase.so", f.name])
slow_fork = ctypes.CDLL(folder + "/libcase.so").slow_fork


forked = False


def spin():
    while not forked:
        pass


t = threading.Thread(target=spin, name="spinner")
t.start()
child = slow_fork()
forked = True
t.join()
os.write(1, b"ready\n")
os.waitpid(child, 0)
