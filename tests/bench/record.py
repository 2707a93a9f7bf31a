"""Benchmarks of `record`, against py-spy and Austin."""
import contextlib
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from support.jobs import SCENES, Job, status_of
from support.product import command
from support.pythons import chosen
from support.recordings import read_lines
from support.tools import find_python, from_conda

from .measure import ENVIRONMENT, interleave, medians, meter, peak_memory

# In seconds. A tool runs for WARM_UP, so that its start does not count, and is then measured for
# WINDOW.
WARM_UP, WINDOW = 1, 2


def contenders(pid, rate, output):
    return {
        "lwpstack": command("record", "--force", "-r", rate, "-o", output, pid),
        "py-spy": [from_conda("peers", "py-spy"), "record", "--native", "--idle", "-r", rate,
                   "-f", "raw", "-o", output, "-p", pid],
    }


def cpu_of(pid):
    """The CPU seconds of a process and of the children that it has reaped, such as lwpstack's
    tracers."""
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def observe(job, words, warm_up=WARM_UP, window=WINDOW):
    """Runs a sampler on the job. Returns the fractions of the time in which the job was stalled and
    in which the sampler used a processor, or None if the sampler quit early."""
    with subprocess.Popen([str(word) for word in words], env=ENVIRONMENT,
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as sampler:
        try:
            time.sleep(warm_up)
            meter(job)
            cpu = cpu_of(sampler.pid)
            time.sleep(window)
            cpu = cpu_of(sampler.pid) - cpu
            felt = meter(job)
            worked = sampler.poll() is None
            sampler.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                sampler.wait(1)
        finally:
            sampler.kill()
    shares = {"stall": felt["stalled_s"] / felt["seconds"], "cpu": cpu / felt["seconds"]}
    return shares if worked else None


def observe_austin(version):
    """Austin gets a job of its own, because it may leave the job stopped for good."""
    with Job(find_python(version), SCENES / "metered.py") as job:
        job.patience = 3
        with contextlib.suppress(AssertionError):
            return observe(job, [from_conda("austin", "austinp"), "-i", "10ms", "-o", os.devnull,
                                 "-p", job.pid])
    return None


def column(results, key):
    return {name: [result[key] for result in values] for name, values in results.items()}


def cost(version, verdicts):
    with Job(find_python(version), SCENES / "metered.py") as job, \
            tempfile.NamedTemporaryFile() as output:
        commands = {**contenders(job.pid, 100, output.name), "nothing": ["sleep", "1h"]}
        results = interleave({name: partial(observe, job, words)
                              for name, words in commands.items()}, 7)
    if austin := [result for result in map(observe_austin, [version] * 3) if result]:
        results[f"austinp ({len(austin)} of 3 runs)"] = austin
    else:
        print("  austinp quit, or the job stopped answering, in each of 3 runs")
    print("  stalled:")
    stalls = medians(column(results, "stall"), "%", 100)
    added = {name: stall - stalls["nothing"] for name, stall in stalls.items()}
    verdicts.check(f"{version}: added stall against py-spy's", added["lwpstack"] / added["py-spy"],
                   at_most=1 / 25)
    print("  the sampler's CPU:")
    cpu = medians(column(results, "cpu"), "%", 100)
    verdicts.check(f"{version}: CPU against py-spy's", cpu["lwpstack"] / cpu["py-spy"],
                   at_most=1 / 8)


def rate_of_lwpstack(words, output):
    subprocess.run([*words, "-d", "3"], check=True)
    last = read_lines(output)[-1]
    late = max(line.get("late", 0) for line in read_lines(output))
    return (last["tick"] - late) / (last["us"] / 1e6)


def rate_of_py_spy(words, output):
    """py-spy takes all the samples that a duration implies, however long that takes. So it is
    interrupted after three seconds instead."""
    with subprocess.Popen([str(word) for word in words], stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as sampler:
        sampler.stdout.readline()  # "Sampling process ..."
        start = time.perf_counter()
        time.sleep(3)
        sampler.send_signal(signal.SIGINT)
        elapsed = time.perf_counter() - start
        sampler.stdout.read()
    counts = re.findall(r"^.*\bspin .* (\d+)$", Path(output).read_text(), re.MULTILINE)
    return sum(map(int, counts)) / elapsed


def highest_rate(version, verdicts):
    with Job(find_python(version), SCENES / "metered.py") as job, \
            tempfile.NamedTemporaryFile() as output:
        commands = contenders(job.pid, 50000, output.name)
        rates = medians(interleave({
            "lwpstack": partial(rate_of_lwpstack, commands["lwpstack"], output.name),
            "py-spy": partial(rate_of_py_spy, commands["py-spy"], output.name)}, 3), "Hz")
    verdicts.check(f"{version}: rate against py-spy's", rates["lwpstack"] / rates["py-spy"],
                   at_least=15)


def added_stall(job, words):
    """The share of the time that a sampler adds to the job's stalls. The machine's own noise
    drifts, so the baseline is taken right before and after."""
    def baseline():
        meter(job)
        time.sleep(0.3)
        felt = meter(job)
        return felt["stalled_s"] / felt["seconds"]

    before = baseline()
    during = observe(job, words, 0.5, 0.6)["stall"]
    return during - (before + baseline()) / 2


def crowd(version, verdicts):
    def stall_with(parked):
        with Job(find_python(version), SCENES / "metered.py", parked) as job:
            return added_stall(job, command("record", "-o", os.devnull, job.pid))

    added = medians(interleave({f"{parked} parked": partial(stall_with, parked)
                                for parked in (80, 800)}, 19), "%", 100)
    verdicts.check(f"{version}: added stall, 800 against 80",
                   added["800 parked"] / added["80 parked"], at_most=1.5)


def on_both(measure):
    def run(verdicts):
        for version in chosen(["2.7", "3.11", "3.13"]):
            print(f"  -- CPython {version}", flush=True)
            measure(version, verdicts)
    return run


def ticks_so_far(path):
    """The number of ticks taken so far, read from the last lines of the recording."""
    with open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - 200000))
        lines = [json.loads(line) for line in file.read().split(b"\n")[1:-1]]
    return max((line["tick"] - line["late"] for line in lines if "late" in line), default=0)


def memory(verdicts):
    """memory over a million ticks of a busy job, in record and in a report's summary"""
    with Job(find_python("2.7"), SCENES / "metered.py", 0) as job, \
            tempfile.TemporaryDirectory() as folder:
        path, early = Path(folder, "long.lwps"), Path(folder, "early.lwps")
        resident = {}
        with subprocess.Popen(command("record", "-r", 50000, "-o", path, job.pid)) as recorder:
            time.sleep(1)
            for mark in 100_000, 500_000, 1_000_000:
                while ticks_so_far(path) < mark:
                    assert recorder.poll() is None
                    time.sleep(0.5)
                resident[mark] = int(status_of(recorder.pid)["VmRSS"].split()[0]) / 1024
                print(f"  record after {mark:9,} ticks{resident[mark]:10.2f} MiB", flush=True)
                if not early.exists():
                    early.write_bytes(path.read_bytes())
            recorder.send_signal(signal.SIGINT)
        verdicts.check("record, a million against 100,000", resident[1_000_000] / resident[100_000],
                       at_most=1.1)
        peaks = medians({name: [peak_memory(command("report", file))] for name, file in
                         [("report, 100,000 ticks", early), ("report, a million", path)]}, "MiB")
        verdicts.check("report, a million against 100,000",
                       peaks["report, a million"] / peaks["report, 100,000 ticks"], at_most=1.1)


def memory_with_new_stacks(verdicts):
    """memory at 2,000 Hz on a job that keeps making new stacks, functions and threads"""
    with Job(find_python("2.7"), SCENES / "random_stacks.py") as job, \
            subprocess.Popen(command("record", "-r", 2000, "-d", "125s", "-o", os.devnull,
                                     job.pid)) as recorder:
        peaks = []
        for seconds in range(30, 121, 30):
            time.sleep(30)
            peaks.append(int(status_of(recorder.pid)["VmHWM"].split()[0]) / 1024)
            print(f"  peak after {seconds:3} s{peaks[-1]:10.2f} MiB", flush=True)
    verdicts.check("two minutes against 30 s", peaks[-1] / peaks[0], at_most=1.1)


def size(verdicts):
    """the size of a hung 86-thread job's recording: measured for 30 s, extrapolated to an hour"""
    with Job(from_conda("tensorflow", "python"), SCENES / "tf_hang.py") as job, \
            tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "hung.lwps")
        subprocess.run(command("record", "-d", 30, "-o", path, job.settle().pid), check=True)
        lines = path.read_text().splitlines(keepends=True)
    first = next(index for index, line in enumerate(lines) if line.startswith('{"tick"'))
    fixed, growth = (sum(map(len, part)) for part in (lines[:first + 1], lines[first + 1:]))
    # By the end of an hour, each of the two numbers in a line has two more digits.
    hour = fixed + (growth + 4 * (len(lines) - first)) * 120
    print(f"  {fixed} bytes at the start, then {growth / 30:.0f} a second")
    verdicts.check("MB in an hour", hour / 1e6, at_most=1)


BENCHMARKS = {"record": on_both(cost), "record-rate": on_both(highest_rate),
              "record-crowd": on_both(crowd), "record-memory": memory, "record-size": size,
              "record-new-stacks": memory_with_new_stacks}
BENCHMARKS["record"].__doc__ = "what sampling metered.py at 100 Hz costs"
BENCHMARKS["record-rate"].__doc__ = "the rate held when asked for 50,000 Hz"
BENCHMARKS["record-crowd"].__doc__ = "the stall at 100 Hz with ten times the parked threads"
