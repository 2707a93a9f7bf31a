"""The main thread holds the GIL and waits for a once-flag, whose initialiser waits for the GIL.

python: 2.7 3.12
verdict: finding
kind: deadlock
says: once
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
#include <mutex>
#include <unistd.h>
extern "C" { void *PyEval_SaveThread(); void PyEval_RestoreThread(void *); }
static std::once_flag flag;
static volatile bool entered, wanted;
static void set_up()
{
    void *state = PyEval_SaveThread();
    for (entered = true; !wanted;)
        usleep(1000);
    PyEval_RestoreThread(state);
}
extern "C" bool has_entered() { return entered; }
extern "C" void initialise() { wanted = entered; std::call_once(flag, set_up); }
"""


def compiled(source):
    path = os.path.join(tempfile.mkdtemp(), "case")
    with open(path + ".cc", "w") as file:
        file.write(source)
    subprocess.check_call(
        ["g++", "-O1", "-shared", "-fPIC", "-pthread", "-o", path + ".so", file.name]
    )
    return path + ".so"


library = ctypes.PyDLL(compiled(SOURCE))
threading.Thread(target=library.initialise, name="first").start()
while not library.has_entered() & 1:
    time.sleep(0.01)
os.write(1, b"ready\n")
library.initialise()
