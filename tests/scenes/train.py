"""A job with one thread that waits and one that computes. It writes its PID to the file `pid`, and
obeys the files `quit` and `crash`. With the argument `hang`, it does not compute."""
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


def main():
    started = _thread.allocate_lock()
    started.acquire()
    _thread.start_new_thread(load_batches, (started,))
    started.acquire()
    with open("pid.new", "w") as file:
        file.write(str(os.getpid()))
    os.rename("pid.new", "pid")
    if sys.argv[1:] == ["hang"]:
        wait_for_ever()
    while not os.access("quit", os.F_OK):
        train_step()
        if os.access("crash", os.F_OK):
            os.abort()


main()
