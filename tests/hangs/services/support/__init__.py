"""Helps a job to tell when it has reached its hang or its steady state.

This module runs on every Python from 2.7 on. Threads and processes report to the job by leaving
empty files, called marks, in the working folder, so that reporting adds no lock, pipe or socket to
what is dumped.
"""
import os
import threading
import time

PATIENCE_S = 90


def ready():
    os.write(1, b"ready\n")


def wait_until(condition):
    deadline = time.time() + PATIENCE_S
    while not condition():
        if time.time() > deadline:
            raise RuntimeError("The job did not reach the state that it waits for.")
        time.sleep(0.05)


def start_thread(target, *args):
    """Starts a daemon thread that bears the name of its function."""
    thread = threading.Thread(target=target, args=args, name=target.__name__)
    thread.daemon = True
    thread.start()
    return thread


def mark(name):
    """Records that the calling thread has come to the point of this name."""
    tid = os.path.basename(os.readlink("/proc/thread-self"))
    os.close(os.open("mark.%s.%s" % (name, tid), os.O_CREAT | os.O_WRONLY, 0o644))


def marked(name):
    """Returns the ids of the threads that have left this mark."""
    prefix = "mark.%s." % name
    return [int(entry[len(prefix):]) for entry in os.listdir(".") if entry.startswith(prefix)]


def wait_for_marks(name, count=1):
    wait_until(lambda: len(marked(name)) >= count)
    return marked(name)


def _scheduling(tid):
    with open("/proc/%d/status" % tid) as status:
        fields = dict(line.split(":", 1) for line in status)
    return fields["State"].split()[0], fields["voluntary_ctxt_switches"]


def wait_until_asleep(*tids):
    """Returns once all these threads have slept through the same short spell without waking."""
    def asleep():
        before = [_scheduling(tid) for tid in tids]
        time.sleep(0.3)
        after = [_scheduling(tid) for tid in tids]
        return before == after and all(state == "S" for state, _ in after)

    wait_until(asleep)


def wait_until_stuck(name, count=1):
    """Returns once this many threads have left the mark and then fallen asleep."""
    wait_until_asleep(*wait_for_marks(name, count))


def ready_when_stuck(name, count=1):
    """Prints the ready line for a job whose main thread hangs, from a thread that then ends."""
    def announce():
        wait_until_stuck(name, count)
        ready()

    start_thread(announce)
