"""Starts the processes that tests run lwpstack on, and reads their state from /proc."""
import collections
import contextlib
import ctypes
import os
import select
import signal
import socket
import subprocess
import time
from pathlib import Path

from .processor import FUTEX, RESTART, SLEEP_CALLS

TESTS = Path(__file__).resolve().parent.parent
SCENES = TESTS / "scenes"
# A program for `python -c` that computes for ever.
SPINS = "print('ready', flush=True)\nwhile True: pass"
# The timeout of every wait, in seconds. It is long enough that only a hang reaches it.
PATIENCE = int(os.environ.get("LWPSTACK_PATIENCE", 60))
PR_SET_PTRACER, PR_SET_PTRACER_ANY = 0x59616D61, ctypes.c_ulong(-1)
LIBC = ctypes.CDLL(None)


def wait_for(condition, what):
    """Polls until `condition` returns something true, and returns that. `what` is for the failure's
    message."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.002)
    return result


def status_of(pid, tid=None):
    """The fields of a thread's status file in /proc, or an empty dict if the thread has gone."""
    try:
        text = Path(f"/proc/{pid}/task/{tid or pid}/status").read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return {}
    return dict(line.split(":\t", 1) for line in text.split("\n") if ":\t" in line)


def syscall_of(tid):
    """The number and arguments of the system call that a thread is in, or [-1] if it is in none."""
    words = Path(f"/proc/{tid}/syscall").read_text().split()
    return [-1] if words[0] in ("running", "-1") else [int(word, 0) for word in words[:7]]


def await_syscall(tid, *numbers):
    wait_for(lambda: syscall_of(tid)[0] in numbers, f"thread {tid} is in a call of {numbers}")


def is_blocked(tid):
    """Whether a thread is in a system call other than a sleep or a futex wait with a timeout."""
    number, *arguments = syscall_of(tid)
    return number not in (-1, RESTART, *SLEEP_CALLS) and not (number == FUTEX and arguments[3])


def await_cpu_use(*tids):
    """Waits until each thread has run for 5 ms more. That takes a thread which has announced a
    busy loop into the loop, however long it first waits for a processor."""
    def nanoseconds(tid):
        return int(Path(f"/proc/{tid}/task/{tid}/schedstat").read_text().split()[0])

    goals = {tid: nanoseconds(tid) + 5_000_000 for tid in tids}
    wait_for(lambda: all(nanoseconds(tid) > goal for tid, goal in goals.items()),
             f"threads {tids} have run")


def wakeups_of(pids):
    """For each thread of these processes, by TID: its state, and how often it has gone to sleep."""
    found = {}
    for pid in pids:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for tid in map(int, os.listdir(f"/proc/{pid}/task")):
                if status := status_of(pid, tid):
                    found[tid] = status["State"][0], status["voluntary_ctxt_switches"]
    return found


def await_stillness(list_pids, states, blocked=()):
    """Waits until two readings of /proc, 20 ms apart, show every thread of the listed processes in
    one of the states, with no wakeup between them and the `blocked` threads blocked."""
    def is_still():
        pids = list_pids()
        first = wakeups_of(pids)
        time.sleep(0.02)  # a thread that waits for the GIL wakes every 5 ms
        return all(state in states for state, _ in first.values()) \
            and all(map(is_blocked, blocked)) and wakeups_of(pids) == first and list_pids() == pids

    wait_for(is_still, "the job is asleep")


def children_by_parent():
    children = collections.defaultdict(list)
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError), \
                open(f"/proc/{name}/stat", "rb", buffering=0) as stat:
            children[int(stat.read(4096).rpartition(b")")[2].split()[1])].append(int(name))
    return children


def children_of(pid):
    return children_by_parent()[int(pid)]


def descendants_of(pid):
    def below(parent):
        return [found for child in children[parent] for found in (child, *below(child))]

    children = children_by_parent()
    return below(pid)


def end_with_descendants(job):
    """Kills a job and all its descendants. A launcher such as mpirun needs this, as its children
    leave its process group."""
    for pid in descendants_of(job.pid):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    job.close()


class Job:
    """A child process in a process group of its own, which close() kills.

    Unless `ready` is false, the constructor waits for the process to print "ready". Its standard
    input is a pipe, or with `socket_input` a socket. Unless `own_session` is false, it has a
    session of its own, which the kernel may schedule as one."""

    def __init__(self, *command, env=None, ready=True, socket_input=False, own_session=True,
                 **options):
        def prepare():
            LIBC.prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY)
            if not own_session:
                os.setpgrp()

        settings = {"LC_ALL": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1", **(env or {})}
        ours, stdin = socket.socketpair() if socket_input else (None, subprocess.PIPE)
        self.process = subprocess.Popen(
            [str(word) for word in command], stdin=stdin, stdout=subprocess.PIPE,
            bufsize=0, env={**os.environ, **{key: str(value) for key, value in settings.items()}},
            start_new_session=own_session, preexec_fn=prepare, **options)
        if socket_input:
            stdin.close()
            self.process.stdin = open(ours.detach(), "wb", buffering=0)
        self.pid = self.process.pid
        self.patience = PATIENCE
        self.unread = b""
        if ready:
            try:
                assert self.read_line() == "ready"
            except BaseException:
                self.close()
                raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        with self.process:
            pass

    def read_line(self):
        output = self.process.stdout
        while b"\n" not in self.unread:
            assert select.select([output], [], [], self.patience)[0], "the job does not answer"
            more = output.read(1 << 16)
            assert more, f"the job ended with status {self.process.wait()}"
            self.unread += more
        line, self.unread = self.unread.split(b"\n", 1)
        return line.decode()

    def ask(self):
        """Sends the job an empty line, and returns the line that it answers with."""
        self.process.stdin.write(b"\n")
        return self.read_line()

    def tids(self):
        """The TIDs of the job's threads, oldest first."""
        return [int(name) for name in os.listdir(f"/proc/{self.pid}/task")]

    def tid_of(self, name):
        def found():
            return [int(status["Pid"]) for status in self.statuses() if status["Name"] == name]
        return wait_for(found, f"there is a thread {name}")[0]

    def children(self):
        return children_of(self.pid)

    def child_named(self, name):
        """The one child with this name. Others may come and go, as lwpstack's tracers do."""
        [pid] = [pid for pid in self.children() if status_of(pid).get("Name") == name]
        return pid

    def statuses(self):
        return [status for tid in self.tids() if (status := status_of(self.pid, tid))]

    def states(self):
        return {status["State"][0] for status in self.statuses()}

    def settle(self):
        """Waits until every thread of this process sleeps and has stopped waking up."""
        await_stillness(lambda: [self.pid], "SDZ")
        return self

    def await_hang(self, *tids):
        """A stricter settle(), for a test that then gives lwpstack one dump to find the hang. It
        covers the descendants too, and the given threads must be blocked with no timeout."""
        await_stillness(lambda: [self.pid, *descendants_of(self.pid)], "SZ", tids)
        return self

    def await_spin(self):
        """Waits until the main thread computes while all the other threads stay asleep."""
        def others():
            return {tid: wakeups for tid, wakeups in wakeups_of([self.pid]).items()
                    if tid != self.pid}

        def runs_alone():
            first = others()
            await_cpu_use(self.pid)
            return all(state == "S" for state, _ in first.values()) and others() == first

        wait_for(runs_alone, "only the main thread runs")
        return self

    def is_free(self):
        """Whether no thread is traced or stopped."""
        return all(status["TracerPid"] == "0" and status["State"][0] not in "tT"
                   for status in self.statuses())

    def is_traced(self):
        return all(status["TracerPid"] != "0" for status in self.statuses())

    def assert_advances(self):
        """Checks that no thread stays held, and that the count which the job answers with rises."""
        wait_for(self.is_free, "no thread is held")
        first = int(self.ask())
        wait_for(lambda: int(self.ask()) > first, "the job advances")
