"""Benchmarks of `record` against the samplers that capture less, and on jobs in native code."""
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from support.jobs import SCENES, Job, wakeups_of
from support.product import command
from support.recordings import read_lines
from support.tools import find_python, from_conda, tool

from .measure import first_release, interleave, medians, meter, native_calls
from .record import added_stall, column, observe

RATE, SECONDS = 100, 20


def control(share):
    """A program that wakes as often as a sampler does, and computes for this share of the time."""
    return [find_python("3.13"), "-c", f"""
import time
start = time.perf_counter()
while True:
    time.sleep({1 / RATE} - (time.perf_counter() - start) % {1 / RATE})
    while time.process_time() < 0.02 + {share} * (time.perf_counter() - start):
        pass
"""]


def whole_run(job, words):
    """Runs a sampler to its end. Returns the share of the time in which the job was stalled, and
    the sampler's CPU time, with its start, as a share of the time that it sampled for."""
    meter(job)
    sampler = subprocess.Popen([str(word) for word in words], stdout=subprocess.DEVNULL,
                               stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(sampler.pid, 0)
    sampler.returncode = os.waitstatus_to_exitcode(status)
    felt = meter(job)
    assert felt["seconds"] >= SECONDS, words
    return {"stall": felt["stalled_s"] / felt["seconds"],
            "cpu": (usage.ru_utime + usage.ru_stime) / SECONDS}


def other_samplers(version, pid, output):
    if version == "3.15":
        return {"profiling.sampling": [
            find_python(version), "-m", "profiling.sampling", "attach", "--all-threads", "-r", RATE,
            "-d", SECONDS, "--collapsed", "-o", output, pid]}
    return {"Austin": [from_conda("austin", "austin"), "-i", f"{1000 // RATE}ms", "-x", SECONDS,
                       "-o", output, "-p", pid],
            "perf": [tool("perf"), "record", "--call-graph", "dwarf", "-F", RATE, "-N", "-o",
                     output, "-p", pid, "--", "sleep", SECONDS]}


def against_samplers(verdicts):
    """the cost of sampling metered.py at 100 Hz for 20 s, against Austin, perf and 3.15's own"""
    for version in "3.13", "3.15":
        print(f"  -- CPython {version}", flush=True)
        with Job(find_python(version), SCENES / "metered.py") as job, \
                tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "output")
            commands = {"lwpstack": command("record", "--force", "-r", RATE, "-d", SECONDS, "-o",
                                            Path(folder, "job.lwps"), job.pid),
                        **other_samplers(version, job.pid, output)}
            share = whole_run(job, commands["lwpstack"])["cpu"]
            commands["control"] = ["timeout", SECONDS, *control(share)]
            results = interleave({name: partial(whole_run, job, words)
                                  for name, words in commands.items()}, 3)
        print("  stalled:")
        medians(column(results, "stall"), "%", 100)
        print("  the sampler's CPU:")
        cpu = medians(column(results, "cpu"), "%", 100)
        if "Austin" in cpu:
            verdicts.check("CPU against Austin's", cpu["lwpstack"] / cpu["Austin"], at_most=1)


def stops_in_native_pool():
    """The share of the samples that put the thread of native_pool.py to sleep."""
    with Job(find_python("3.13"), SCENES / "native_pool.py") as job:
        before = wakeups_of([job.pid])
        subprocess.run(command("record", "-d", SECONDS, "-o", os.devnull, job.pid), check=True)
        sleeps = sum(int(count) - int(before[tid][1])
                     for tid, (_, count) in wakeups_of([job.pid]).items())
    return sleeps / (RATE * SECONDS)


def long_calls(verdicts):
    """the time that a thread in long native calls loses to each sample, against lwpstack 0.1.0"""
    with native_calls() as library, \
            Job(find_python("3.13"), SCENES / "metered_native.py", library) as job:
        words = ["record", "-r", RATE, "-o", os.devnull, job.pid]
        commands = {"lwpstack": command(*words), "0.1.0": [first_release(), *words],
                    # This copies no stack, so it shows what the timer's interrupt alone costs.
                    "perf, the pc only": [tool("perf"), "record", "-e", "task-clock", "-F", RATE,
                                          "-N", "-o", os.devnull, "-p", job.pid]}
        commands["control"] = control(observe(job, commands["lwpstack"], 1, 5)["cpu"])
        results = interleave({name: partial(added_stall, job, words)
                              for name, words in commands.items()}, 31)
    lost = medians(results, "us a sample", 1e6 / RATE)
    added = {name: share - lost["control"] for name, share in lost.items()}
    verdicts.check("added loss against 0.1.0", added["lwpstack"] / added["0.1.0"], at_most=1 / 4)
    # A call is stopped in until stops have shown which Python frames go with its native stack.
    verdicts.check("share of the samples of native_pool.py with a stop", stops_in_native_pool(),
                   at_most=0.01)


def share_of_ticks(words, output):
    subprocess.run([str(word) for word in words], check=True, stderr=subprocess.DEVNULL)
    lines = read_lines(output)
    return 1 - max(line.get("late", 0) for line in lines) / lines[-1]["tick"]


def busy_threads(verdicts):
    """the share of the ticks that are taken at 100 Hz, with 40 threads busy in native code"""
    # In one session, as in one container, the sampler competes with each of the job's threads.
    with Job(find_python("3.13"), SCENES / "native_pool.py", 40, own_session=False) as job, \
            tempfile.NamedTemporaryFile() as output:
        words = ["record", "--force", "-d", SECONDS, "-o", output.name, job.pid]
        commands = {
            "lwpstack": command(*words), "0.1.0": [first_release(), *words],
            "without CAP_SYS_NICE": [tool("setpriv"), "--bounding-set=-sys_nice", *command(*words)]}
        shares = medians(interleave({name: partial(share_of_ticks, words, output.name)
                                     for name, words in commands.items()}, 3), "%", 100)
    verdicts.check("share of the ticks", shares["lwpstack"], at_least=0.9)


BENCHMARKS = {"record-samplers": against_samplers, "record-native": long_calls,
              "record-busy": busy_threads}
