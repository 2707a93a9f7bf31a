"""Jobs that hang: hangs.py SCENE LIBLOCKS. Python 2.7 to 3.x."""
import ctypes
import fcntl
import multiprocessing
import os
import subprocess
import sys
import threading
import time

from common import say, start_named

cache_lock, index_lock = threading.Lock(), threading.Lock()
arrived = []


def meet():
    arrived.append(None)
    while len(arrived) < 2:
        time.sleep(0.001)


def cross(outer, inner):
    with outer:
        try:
            meet()
            with inner:
                pass
        finally:
            arrived.pop()


def rest():
    say("ready")
    time.sleep(3600)


def mutexes():
    library = ctypes.CDLL(sys.argv[2])

    def cross_in_c(outer, inner):
        outer()
        meet()
        inner()

    start_named("loader", cross_in_c, library.lock_cache, library.lock_index)
    start_named("saver", cross_in_c, library.lock_index, library.lock_cache)
    rest()


def gil():
    if "SWITCH_INTERVAL" in os.environ and sys.version_info > (3,):
        sys.setswitchinterval(float(os.environ["SWITCH_INTERVAL"]))
    gate, opener = os.pipe()
    callback = ctypes.CFUNCTYPE(None)(lambda: None)
    lock_with_gil = ctypes.PyDLL(sys.argv[2]).lock_cache
    start_named("saver", ctypes.CDLL(sys.argv[2]).with_cache_locked, callback, gate)
    os.read(0, 1)
    os.write(opener, b"x")
    lock_with_gil()


def locks():
    start_named("loader", cross, cache_lock, index_lock)
    start_named("saver", cross, index_lock, cache_lock)
    while len(arrived) < 2:
        time.sleep(0.001)
    say("ready")
    with cache_lock:
        pass


def rlocks():
    global cache_lock, index_lock
    cache_lock, index_lock = threading.RLock(), threading.RLock()
    locks()


def conditions():
    start_named("loader", cross, threading.Condition(cache_lock), index_lock)
    start_named("saver", cross, index_lock, cache_lock)
    rest()


class Store(object):
    def __init__(self):
        self.guard = threading.Lock()

    def get(self):
        with self.guard:
            pass

    def refresh(self):
        with open(os.devnull), self.guard:
            for _ in range(3):
                self.get()


def own_lock():
    start_named("loader", Store().refresh)
    rest()


def own_lock_by_hand():
    cache_lock.acquire()
    say("ready")
    cache_lock.acquire()


def join():
    def load():
        with cache_lock:
            pass

    with cache_lock:
        thread = start_named("loader", load)
        say("ready")
        thread.join()


def joins():
    thread = start_named("loader", threading.current_thread().join)
    say("ready")
    thread.join()


def after_exit(acquire):
    start_named("loader", acquire).join()
    say("ready")
    acquire()


def mutex_after_exit():
    after_exit(ctypes.CDLL(sys.argv[2]).lock_cache)


def rlock_after_exit():
    after_exit(threading.RLock().acquire)


def after_fork(acquire):
    def hold():
        acquire()
        meet()
        time.sleep(3600)

    start_named("loader", hold)
    meet()
    if not os.fork():
        acquire()
    rest()


def lock_after_fork():
    after_fork(cache_lock.acquire)


def rlock_after_fork():
    after_fork(threading.RLock().acquire)


def mutex_after_fork():
    after_fork(ctypes.CDLL(sys.argv[2]).lock_cache)


def flood(stream):
    start_named("idler", threading.Event().wait)
    code = "import os\nwhile 1: os.write(%d, b'x' * 4096)" % stream
    child = subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE,
                             stderr=subprocess.PIPE, close_fds=True)
    say("ready")
    return child


def full_pipe():
    flood(1).wait()


def wrong_pipe():
    flood(2).stdout.read()


def full_queue():
    context = multiprocessing.get_context("fork") if sys.version_info > (3,) else multiprocessing
    results = context.Queue()
    child = context.Process(target=results.put, args=("x" * 1000000,))
    child.start()
    say("ready")
    child.join()


def flock():
    with open(os.environ["LOCKED"], "w") as file:
        say("ready")
        fcntl.flock(file, fcntl.LOCK_EX)


def lockf():
    with open(os.environ["LOCKED"], "w") as file:
        say("ready")
        fcntl.lockf(file, fcntl.LOCK_EX)


globals()[sys.argv[1]]()
