"""Gives one PID to three children in turn, and then one TID to three threads. Each runs until the
recording shows it. It must run in a PID namespace of its own: reused_ids.py RECORDING."""
import os
import sys
import threading
import time


def start_as(wanted, name, start):
    space = {"time": time, "path": sys.argv[1]}
    exec(f"def {name}():\n while '\"{name}\"' not in open(path).read(): time.sleep(0.01)", space)

    def run():
        if threading.get_native_id() == wanted:
            space[name]()

    # lwpstack's own tracer can take the ID first.
    while f'"{name}"' not in open(sys.argv[1]).read():
        with open("/proc/sys/kernel/ns_last_pid", "w") as last:
            last.write(str(wanted - 1))
        start(run)


def in_child(run):
    if not (pid := os.fork()):
        run()
        os._exit(0)
    os.waitpid(pid, 0)


def in_thread(run):
    thread = threading.Thread(target=run)
    thread.start()
    thread.join()


for life in range(3):
    start_as(5000, f"child_{life}", in_child)
for life in range(3):
    start_as(6000, f"thread_{life}", in_thread)
