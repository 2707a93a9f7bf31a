"""Gives one TID to a row of short-lived threads, with no pause between them, so that some replace
the one before in the middle of a tick. Each has a function of its own. It must run in a PID
namespace of its own: reused_tid_quickly.py TID COUNT."""
import os
import sys
import threading
import time

wanted = int(sys.argv[1])
for life in range(int(sys.argv[2])):
    space = {"time": time}
    exec(f"def life_{life}():\n for _ in range(10): time.sleep(0.0002)", space)
    with open("/proc/sys/kernel/ns_last_pid", "w") as last:
        last.write(str(wanted - 1))
    thread = threading.Thread(target=space[f"life_{life}"])
    thread.start()
    thread.join()
    while os.path.exists(f"/proc/self/task/{thread.native_id}"):
        os.sched_yield()
