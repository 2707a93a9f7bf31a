"""native_pool.py with one thread, whose native calls measure their own stalls. Python 3.

    python metered_native.py LIBRARY

LIBRARY is built from programs/native_calls.c. Each call takes as long as a hash in native_pool.py.
SIGUSR1 prints one JSON line about the time since the previous one, as in metered.py.
"""
import ctypes
import json
import signal
import sys
import threading

library = ctypes.CDLL(sys.argv[1])


def work():
    while True:
        library.compute(30)


def counters():
    return [ctypes.c_int64.in_dll(library, name).value / 1e9
            for name in ("elapsed_ns", "stalled_ns")]


signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
threading.Thread(target=work, daemon=True).start()
print("ready", flush=True)
while True:
    before = counters()
    signal.sigwait([signal.SIGUSR1])
    seconds, stalled = (now - then for now, then in zip(counters(), before))
    print(json.dumps({"seconds": seconds, "stalled_s": stalled}), flush=True)
