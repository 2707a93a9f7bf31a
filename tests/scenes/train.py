"""A job with one thread that waits and one that computes. It writes its PID to the file `pid`, and
obeys the files `quit`, `crash` and `exec`. With an argument it does not compute. With `many`, 60
threads wait, and a further one makes the exec at a moment when the first of those is held."""
import _thread
import os
import sys


def load_batches(started):
    gate = _thread.allocate_lock()
    gate.acquire()
    started.release()
    gate.acquire()


def train_step():
    return sum(number * number for number in range(20000))


def wait_for_ever():
    os.read(os.pipe()[0], 1)


def exec_when_held(tid):
    import ctypes
    libc, stat = ctypes.CDLL(None), os.open(f"/proc/self/task/{tid}/stat", os.O_RDONLY)
    while not (os.access("exec", os.F_OK) and b") t" in os.pread(stat, 99, 0)):
        pass
    libc.execl(b"script", b"script", None)


def main():
    started = _thread.allocate_lock()
    started.acquire()
    for _ in range(60 if sys.argv[1:] == ["many"] else 1):
        _thread.start_new_thread(load_batches, (started,))
        started.acquire()
    if sys.argv[1:] == ["many"]:
        tids = sorted(map(int, os.listdir("/proc/self/task")))
        _thread.start_new_thread(exec_when_held, (tids[1],))
    with open("pid.new", "w") as file:
        file.write(str(os.getpid()))
    os.rename("pid.new", "pid")
    if sys.argv[1:]:
        wait_for_ever()
    while not os.access("quit", os.F_OK):
        train_step()
        if os.access("crash", os.F_OK):
            os.abort()


main()
