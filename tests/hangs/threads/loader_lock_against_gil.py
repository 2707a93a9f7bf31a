"""A library's constructor wants the GIL while its thread has the dynamic loader's lock. The main
thread holds the GIL and loads another library.

python: 2.7 3.12
verdict: finding
kind: deadlock
says: dynamic loader
says: GIL
"""
import ctypes
import os
import subprocess
import tempfile
import threading
import time

SOURCE = r"""
#include <fcntl.h>
#include <unistd.h>
extern "C" int PyGILState_Ensure();
__attribute__((constructor)) static void on_load()
{
    close(creat("loading", 0600));
    while (access("wanted", F_OK) != 0)
        usleep(1000);
    PyGILState_Ensure();
}
"""


def compiled(source):
    path = os.path.join(tempfile.mkdtemp(), "case")
    with open(path + ".cc", "w") as file:
        file.write(source)
    subprocess.check_call(
        ["g++", "-O1", "-shared", "-fPIC", "-pthread", "-o", path + ".so", file.name]
    )
    return path + ".so"


load = ctypes.CDLL(None).dlopen
with_gil = ctypes.PyDLL(None)
create, load_with_gil = with_gil.creat, with_gil.dlopen
threading.Thread(target=load, args=(compiled(SOURCE).encode(), 2), name="plugins").start()
while not os.path.exists("loading"):
    time.sleep(0.01)
os.write(1, b"ready\n")
# One call of map runs both functions, so the GIL does not change hands between them.
call = type(create).__call__
list(map(call, [create, load_with_gil], [b"wanted", b"libm.so.6"], [0o600, 2]))
