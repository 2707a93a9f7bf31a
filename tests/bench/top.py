"""Benchmarks of `top`: the stall that it causes, its memory, and how soon it answers a key."""
import os
import signal
import statistics
import tempfile
import time
from functools import partial

from support.jobs import SCENES, Job, status_of
from support.terminals import Terminal
from support.tools import find_python

from .measure import interleave, medians, meter
from .record import cpu_of

ROUNDS = 30


def watch(terminal, seconds):
    """Reads and discards lwpstack's output for that long, as a terminal would."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        terminal.read(left)
    assert terminal.process.poll() is None, terminal.text
    terminal.bytes = b""


def cost_of(job, *arguments):
    with Terminal(*arguments, job.pid) as terminal:
        watch(terminal, 0.5)
        meter(job)
        cpu = cpu_of(terminal.process.pid)
        watch(terminal, 1)
        cpu = cpu_of(terminal.process.pid) - cpu
        felt = meter(job)
        terminal.process.send_signal(signal.SIGINT)
        terminal.process.wait()
    return felt["stalled_s"] / felt["seconds"], cpu / felt["seconds"]


def stall(verdicts):
    """the stall of metered.py at 100 Hz under top, against that under record"""
    for version in "2.7", "3.11":
        print(f"  -- CPython {version}", flush=True)
        with Job(find_python(version), SCENES / "metered.py") as job, \
                tempfile.NamedTemporaryFile() as output:
            results = interleave({
                "top": partial(cost_of, job, "top"),
                "record": partial(cost_of, job, "record", "--force", "-o", output.name)}, ROUNDS)
        stalls, cpu = ({name: [pair[index] for pair in pairs] for name, pairs in results.items()}
                       for index in (0, 1))
        print("  the sampler's CPU:")
        medians(cpu, "%", 100)
        print("  stalled, with the machine's own share:")
        typical = medians(stalls, "%", 100)
        print(f"  top against record: {typical['top'] / typical['record']:.3f}")
        # This is a sign test. If both cost the same, top is worse in 21 or more of the 30 rounds by
        # chance in one run of 47.
        worse = sum(top > record for top, record in zip(stalls["top"], stalls["record"]))
        verdicts.check(f"{version}: rounds of {ROUNDS} in which top stalled it more", worse,
                       at_most=20)


def memory(verdicts):
    """memory at 2,000 Hz on a job that keeps making new stacks, functions and threads"""
    with Job(find_python("2.7"), SCENES / "random_stacks.py") as job, \
            Terminal("top", "-r", 2000, job.pid) as terminal:
        peaks = []
        for minute in range(1, 5):
            for page in b"123" * 4:
                terminal.type(bytes([page]))
                watch(terminal, 5)
            peaks.append(int(status_of(terminal.process.pid)["VmHWM"].split()[0]) / 1024)
            descriptors = len(os.listdir(f"/proc/{terminal.process.pid}/fd"))
            print(f"  peak after {minute} min{peaks[-1]:10.2f} MiB, {descriptors} descriptors",
                  flush=True)
    verdicts.check("four minutes against one", peaks[-1] / peaks[0], at_most=1.1)


def answer_time(terminal, key):
    """The seconds from pressing a key to the last byte of the redraw that it causes."""
    while terminal.read(0.03):
        pass
    start = time.perf_counter()
    terminal.type(key)
    assert terminal.read(5)
    end = time.perf_counter()
    while terminal.read(0.003):
        end = time.perf_counter()
    return end - start


def keys(verdicts):
    """how soon a key is answered, with 2,000 threads"""
    with Job(find_python("2.7"), SCENES / "sized.py", 2000, 10) as job, \
            Terminal("top", "--no-group", job.settle().pid) as terminal:
        terminal.expect("Still")
        presses = {"move": b"j", "sort": b"s", "group": b"g", "frames": b"f", "view": b"\t"}
        times = {name: [answer_time(terminal, key) for _ in range(60)]
                 for name, key in presses.items()}
    medians(times, "ms", 1000)
    slow = max(statistics.quantiles(values, n=20)[-1] for values in times.values())
    verdicts.check("ms within which 95% of each key are answered", slow * 1000, at_most=50)


BENCHMARKS = {"top": stall, "top-memory": memory, "top-keys": keys}
