"""The two soak tests: killing lwpstack at random moments, and recording for a long time. Both use
the job in programs/soak.c. `make soak` runs them at full length, and test_harm.py briefly."""
import contextlib
import os
import random
import re
import signal
import subprocess
import time

from .jobs import Job, descendants_of, status_of, wait_for
from .product import command
from .tools import compile_into

RATE = 2000


def start_job(folder):
    library = compile_into(folder / "plugin.so", "plugin.c", "-shared", "-fPIC")
    return Job(compile_into(folder / "soak", "soak.c", "-ldl"), library)


def counts(job):
    return [int(word) for word in job.ask().split()]


def check_unharmed(job):
    """Checks that each of the job's counts still rises. The job sends a signal only when the
    previous one has arrived, so one lost signal stops that count for good."""
    wait_for(job.is_free, "no thread is held")
    before = counts(job)
    wait_for(lambda: all(new > old for new, old in zip(counts(job), before)), "every task goes on")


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


def kill_at_random(job, folder, kills, samples):
    """Starts and kills lwpstack until it has been killed `kills` times and has taken `samples`
    samples. Returns both totals, and how many kills came while the job was traced."""
    chance, path = random.Random(1), folder / "killed.lwps"
    recording = ["record", "-r", RATE, "-o", path]
    ways = [([*recording, "-s"], 0.9), ([*recording, "--stop", "all"], 0.9), (["dump", "-s"], 0.03),
            (["watch", "-s", "--stall", "100ms"], 0.1)]
    killed = taken = holding = 0
    while killed < kills or taken < samples:
        words, longest = chance.choice(ways)
        with subprocess.Popen(command(*words, "--no-lines", job.pid), stdout=subprocess.DEVNULL,
                              stderr=subprocess.DEVNULL) as process:
            time.sleep(chance.uniform(0, longest))
            # While lwpstack is stopped it reaps no child, so no other process can get their PIDs.
            os.kill(process.pid, signal.SIGSTOP)
            state = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            helpers = descendants_of(process.pid) if chance.random() < 0.5 else []
            holding += not job.is_free()
            for pid in *helpers, process.pid:
                os.kill(pid, signal.SIGKILL)
        assert state.si_code in (os.CLD_STOPPED, os.CLD_EXITED), f"{words[0]} died: {state}"
        killed += state.si_code == os.CLD_STOPPED
        check_unharmed(job)
        taken += Counter(path).count()
        path.unlink(missing_ok=True)
    return killed, taken, holding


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
