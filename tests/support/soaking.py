"""The two soak tests: killing lwpstack at random moments, and recording for a long time. Both use
the job in programs/soak.c. `make soak` runs them at full length, and test_harm.py briefly."""
import collections
import contextlib
import itertools
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

from .jobs import Job, descendants_of, status_of, wait_for
from .product import command
from .tools import compile_into

RATE = 2000
# The job answers with these counts. All but the last keep rising.
Counts = collections.namedtuple("Counts",
                                "threads signals children loads sent received transfers cuts")
# The commands that are killed, each with the seconds for which it usually runs at most.
COMMANDS = {
    "record": (["record", "-s", "-r", RATE], 0.05),
    "record --stop all": (["record", "--stop", "all", "-r", RATE], 0.03),
    "dump": (["dump", "-s"], 0.015),
    "watch": (["watch", "-s", "--stall", "100ms"], 0.05),
    "watch --no-crashes": (["watch", "-s", "--no-crashes", "--stall", "100ms"], 0.05),
}
# One run in 30 may last ten times as long, and so reaches a second tracer or a check for a stall.
LONG_RUN_ODDS, LONG_RUN_FACTOR = 30, 10


def start_job(folder):
    library = compile_into(folder / "plugin.so", "plugin.c", "-shared", "-fPIC")
    return Job(compile_into(folder / "soak", "soak.c", "-ldl"), library)


def counts(job):
    return Counts(*map(int, job.ask().split()))


def check_unharmed(job):
    """Checks that each of the job's counts still rises. The job sends a signal only when the
    previous one has arrived, so one lost signal stops that count for good. Returns the counts,
    which include every transfer that was cut before this call."""
    def risen():
        after = counts(job)
        return all(new > old for new, old in zip(after[:-1], before)) and after

    wait_for(job.is_free, "no thread is held")
    before = counts(job)
    return wait_for(risen, "every task goes on")


class Counter:
    """Counts the samples in a recording that is still being written, and so may end in mid-line."""

    def __init__(self, path):
        self.path, self.place, self.late, self.samples = path, 0, 0, 0

    def count(self):
        with contextlib.suppress(FileNotFoundError), open(self.path, "rb") as file:
            file.seek(self.place)
            for line in iter(file.readline, b""):
                if not line.endswith(b"\n"):
                    break
                self.place += len(line)
                if found := re.match(rb'{"tick":(\d+),"us":\d+(?:,"late":(\d+))?', line):
                    self.late = int(found[2] or self.late)
                    self.samples = int(found[1]) - self.late
        return self.samples


def is_watcher(pid):
    """Killing the watcher while it completes a transfer corrupts that transfer (docs/safety.md), so
    it is spared here. test_watch.py kills it on a job that makes none."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text() == "lwp-watcher\n"


def start_and_kill(job, words, seconds, with_helpers):
    """Returns whether lwpstack was still there to be killed, and whether it then traced the job."""
    with subprocess.Popen(command(*words, "--no-lines", job.pid), stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as process:
        time.sleep(seconds)
        # While lwpstack is stopped it reaps no child, so no other process can get their PIDs.
        os.kill(process.pid, signal.SIGSTOP)
        state = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        helpers = descendants_of(process.pid) if with_helpers else []
        tracing = not job.is_free()
        for pid in *itertools.filterfalse(is_watcher, helpers), process.pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    assert state.si_code in (os.CLD_STOPPED, os.CLD_EXITED), f"{words[0]} died: {state}"
    killed = state.si_code == os.CLD_STOPPED
    assert killed or words[0] == "dump", f"{words[0]} exited with status {state.si_status}"
    return killed, killed and tracing


def kill_at_random(job, folder, kills, seed=1):
    """Starts lwpstack and kills it, until that has been done `kills` times. Returns for each of
    COMMANDS its kills, those that came while it traced the job, and the transfers that it cut."""
    chance, path = random.Random(seed), folder / "killed.lwps"
    totals = {name: collections.Counter() for name in COMMANDS}
    cuts = counts(job).cuts
    while sum(total["kills"] for total in totals.values()) < kills:
        name = chance.choice(list(COMMANDS))
        words, longest = COMMANDS[name]
        if not chance.randrange(LONG_RUN_ODDS):
            longest *= LONG_RUN_FACTOR
        output = ["-o", path] if words[0] == "record" else []
        killed, tracing = start_and_kill(job, [*words, *output], chance.uniform(0, longest),
                                         with_helpers=chance.random() < 0.5)
        earlier, cuts = cuts, check_unharmed(job).cuts
        totals[name].update(kills=killed, tracing=tracing, cuts=cuts - earlier)
        path.unlink(missing_ok=True)
    return totals


def record_long(job, folder, samples):
    """Records until there are `samples` samples. Returns about ten rows a second, each with the
    samples so far, lwpstack's open descriptors and its resident memory in MiB."""
    path, course, taken = folder / "long.lwps", [], 0
    counter = Counter(path)
    with subprocess.Popen(command("record", "-s", "-r", RATE, "-o", path, job.pid),
                          stderr=subprocess.DEVNULL) as process:
        wait_for(path.exists, "it records")
        while taken < samples:
            time.sleep(0.1)
            assert process.poll() is None
            taken = counter.count()
            course.append((taken, len(os.listdir(f"/proc/{process.pid}/fd")),
                           int(status_of(process.pid)["VmRSS"].split()[0]) / 1024))
        process.terminate()
    assert process.returncode == 0
    check_unharmed(job)
    return course
