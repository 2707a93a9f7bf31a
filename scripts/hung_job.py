"""A small job that hangs for good: two threads take two locks in opposite order."""
import ctypes
import queue
import threading
import time

PR_SET_PTRACER = 0x59616D61

cache_lock = threading.Lock()
model_lock = threading.Lock()
both_hold_one = threading.Barrier(3)
tasks: "queue.SimpleQueue[None]" = queue.SimpleQueue()


def load_batch() -> None:
    with cache_lock:
        both_hold_one.wait()
        with model_lock:
            pass


def train() -> None:
    with model_lock:
        both_hold_one.wait()
        with cache_lock:
            pass


def announce() -> None:
    both_hold_one.wait()
    time.sleep(0.05)
    print("hung", flush=True)


def worker() -> None:
    tasks.get()


if __name__ == "__main__":
    # Where Yama is on, this lets the same user read the job without sudo.
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_ulong(-1))
    for target, name in [(load_batch, "loader"), *[(worker, "pool")] * 16, (announce, None)]:
        threading.Thread(target=target, name=name, daemon=True).start()
    train()
