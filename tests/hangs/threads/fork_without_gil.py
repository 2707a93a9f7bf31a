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
import sys
import tempfile
import threading

SOURCE = """
#include <unistd.h>
void *PyThreadState_Swap(void *);
static volatile int called, holding, forked;
static void await_flag(volatile int *flag) { while (!*flag) usleep(1000); }

int slow_fork(void) { called = 1; await_flag(&holding); int pid = fork(); forked = 1; return pid; }
void await_call(void) { await_flag(&called); }
void hold(void) { holding = 1; await_flag(&forked); }
/* A thread is in this state for a moment whenever it takes or drops the GIL. */
void hold_unrecorded(void) { void *self = PyThreadState_Swap(0); hold(); PyThreadState_Swap(self); }
"""

folder = tempfile.mkdtemp()
with open(os.path.join(folder, "case.c"), "w") as f:
    f.write(SOURCE)
subprocess.check_call(["gcc", "-shared", "-fPIC", "-o", folder + "/libcase.so", f.name])
without_gil, with_gil = ctypes.CDLL(folder + "/libcase.so"), ctypes.PyDLL(folder + "/libcase.so")


def work():
    without_gil.await_call()
    with_gil[sys.argv[1] if sys.argv[1:] else "hold"]()


if sys.argv[2:]:
    sys.setswitchinterval(float(sys.argv[2]))
t = threading.Thread(target=work, name="worker")
t.start()
child = without_gil.slow_fork()
t.join()
os.write(1, b"ready\n")
os.waitpid(child, 0)
