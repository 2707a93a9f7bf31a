"""Four threads work for a tenth of the time, in bursts from 50 us to 20 ms. When its argument's
seconds are over, the job prints each thread's CPU time, and sleeps. Python 3.7 or later."""
import json
import sys
import threading
import time

from common import say

used, begin = {}, threading.Event()


def work(burst):
    begin.wait()
    start, end = time.thread_time(), time.monotonic() + float(sys.argv[1])
    while time.monotonic() < end:
        until = time.thread_time() + burst
        while time.thread_time() < until:
            sum(range(300))
        time.sleep(9 * burst)
    used[threading.current_thread().name] = time.thread_time() - start
    if len(used) == len(BURSTS):
        say(json.dumps(used))
    threading.Event().wait()


BURSTS = [50e-6, 200e-6, 1e-3, 20e-3]
for length in BURSTS:
    threading.Thread(target=work, args=(length,), name=f"{length * 1e6:g} us").start()
say("ready")
input()
begin.set()
