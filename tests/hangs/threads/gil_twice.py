"""The main thread waits for the GIL, which it holds itself under another thread state.

python: 2.7 3.4 3.11
verdict: finding
kind: deadlock
says: GIL
"""
import ctypes
import os
import subprocess
import sys
import tempfile
import threading

SOURCE = r"""
void *PyThreadState_Get(void), *PyInterpreterState_Head(void), *PyThreadState_New(void *);
void PyEval_AcquireThread(void *);
void go(void) { PyEval_AcquireThread(PyThreadState_New(PyInterpreterState_Head())); }
"""
folder = tempfile.mkdtemp()
library = os.path.join(folder, "libcase.so")
with open(os.path.join(folder, "case.c"), "w") as f:
    f.write(SOURCE)
subprocess.check_call(["gcc", "-O1", "-g", "-shared", "-fPIC", "-pthread", "-o", library, f.name])
t = threading.Thread(target=int)
t.start()
t.join()
if sys.argv[1:]:
    sys.setswitchinterval(float(sys.argv[1]))
os.write(1, b"ready\n")
ctypes.PyDLL(library).go()
