"""The main thread holds the GIL and waits for the guard of a C++ static, whose initialiser waits
for the GIL.

python: 2.7 3.12
verdict: finding
kind: deadlock
says: GIL
says: first
"""
import ctypes
import os
import subprocess
import tempfile
import threading
import time

SOURCE = r"""
#include <unistd.h>
extern "C" { void *PyEval_SaveThread(); void PyEval_RestoreThread(void *); }
static volatile bool entered, wanted;
static int build_table()
{
    void *state = PyEval_SaveThread();
    for (entered = true; !wanted;)
        usleep(1000);
    PyEval_RestoreThread(state);
    return 7;
}
extern "C" int has_entered() { return entered; }
extern "C" int lookup() { wanted = entered; static int table = build_table(); return table; }
"""
folder = tempfile.mkdtemp()
library = os.path.join(folder, "libcase.so")
with open(os.path.join(folder, "case.cc"), "w") as f:
    f.write(SOURCE)
subprocess.check_call(["g++", "-O1", "-g", "-shared", "-fPIC", "-pthread", "-o", library, f.name])
lookup = ctypes.PyDLL(library).lookup
threading.Thread(target=lookup, name="first").start()
while not ctypes.PyDLL(library).has_entered():
    time.sleep(0.01)
os.write(1, b"ready\n")
lookup()
