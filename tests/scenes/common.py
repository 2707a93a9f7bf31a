"""What the scenes share: printing, starting and blocking threads, and reporting the job's own
stacks as the answer that a dump must give. Python 2.7 to 3.x."""
import json
import os
import sys
import threading

tids = {}


def say(line):
    os.write(1, (line + "\n").encode("ascii"))


def own_tid():
    return int(os.readlink("/proc/thread-self").split("/")[-1])


def enrol():
    """Includes the calling thread in what serve() reports."""
    tids[threading.current_thread().ident] = own_tid()


def start(function, *arguments):
    def enrolled():
        enrol()
        function(*arguments)

    thread = threading.Thread(target=enrolled)
    thread.daemon = True
    thread.start()


def start_named(name, function, *arguments):
    """Starts a thread that has this name both in Python and in the kernel."""
    def named():
        with open("/proc/thread-self/comm", "w") as comm:
            comm.write(name)
        function(*arguments)

    thread = threading.Thread(target=named, name=name)
    thread.daemon = True
    thread.start()
    return thread


def park():
    """Blocks the calling thread for good."""
    gate = threading.Lock()
    gate.acquire()
    gate.acquire()


def chain(frame):
    while frame:
        yield [frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno]
        frame = frame.f_back


def serve():
    """Answers each input line with the stacks of all enrolled threads but this one."""
    me = tids.pop(threading.current_thread().ident, None)
    say("ready")
    while os.read(0, 1):
        frames = sys._current_frames()
        stacks = dict((tid, list(chain(frames[ident]))) for ident, tid in tids.items())
        sys.stdout.write(json.dumps({"reporter": me, "stacks": stacks}) + "\n")
        sys.stdout.flush()
    os._exit(0)
