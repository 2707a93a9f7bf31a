"""The child waits at an OpenMP barrier for threads that did not come along in the fork.

python: 2.7 3.12
verdict: finding
kind: orphaned-lock
says: fork
says: OpenMP|gomp
"""
import ctypes
import os
import subprocess
import tempfile

SOURCE = r"""
int total(void) {
    int sum = 0;
#pragma omp parallel num_threads(2) reduction(+ : sum)
    sum++;
    return sum;
}
"""
folder = tempfile.mkdtemp()
library = os.path.join(folder, "libcase.so")
with open(os.path.join(folder, "case.c"), "w") as f:
    f.write(SOURCE)
subprocess.check_call(
    ["gcc", "-fopenmp", "-O1", "-g", "-shared", "-fPIC", "-pthread", "-o", library, f.name]
)
total = ctypes.CDLL(library).total
total()
child = os.fork()
if child == 0:
    total()
    os._exit(0)
os.write(1, b"ready\n")
os.waitpid(child, 0)
