"""What the benchmarks share: repeated measurements that stay fair on a noisy machine."""
import contextlib
import json
import os
import random
import re
import signal
import statistics
import subprocess
import tempfile
import time
from functools import partial

import pytest

from support.jobs import LIBC, TESTS
from support.tools import CACHE, output_of, tool

# Keeps the other tools from fetching symbols over the network.
ENVIRONMENT = {**os.environ, "DEBUGINFOD_URLS": ""}


class Verdicts:
    """Prints and counts which targets were met and which were missed."""
    def __init__(self):
        self.met, self.missed = 0, []

    def check(self, what, value, *, at_most=None, at_least=None):
        bound = f"at most {at_most:.3g}" if at_least is None else f"at least {at_least:.3g}"
        good = value <= at_most if at_least is None else value >= at_least
        line = f"{what}: {value:.3g} ({bound})"
        print(f"  {'ok  ' if good else 'MISS'} {line}", flush=True)
        if good:
            self.met += 1
        else:
            self.missed.append(line)


def each(measure, commands):
    return {name: partial(measure, words) for name, words in commands.items()}


def first_release():
    """The program of lwpstack 0.1.0, which scripts/bench builds from the repository's history."""
    path = CACHE / "lwpstack-0.1.0" / "lwpstack"
    if not path.exists():
        pytest.skip("lwpstack 0.1.0 is not built, as the source is not in its git repository")
    return path


@contextlib.contextmanager
def native_calls():
    """Builds the library of programs/native_calls.c, and gives its path."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/libnative_calls.so"
        output_of("gcc", "-O2", "-fno-omit-frame-pointer", "-shared", "-fPIC",
                  TESTS / "programs" / "native_calls.c", "-o", path)
        yield path


def interleave(measures, rounds):
    """Runs each measurement once a round, in a new order each time. Returns the results by name."""
    results = {name: [] for name in measures}
    chance = random.Random(0)
    for number in range(rounds + 1):
        for name in chance.sample(list(measures), len(measures)):
            result = measures[name]()
            if number:  # the first round warms the caches
                results[name].append(result)
    return results


def medians(results, unit, scale=1):
    for name, values in results.items():
        print(f"  {name:28}{statistics.median(values) * scale:10.2f} {unit}"
              f"   ({min(values) * scale:.2f} to {max(values) * scale:.2f})")
    return {name: statistics.median(values) for name, values in results.items()}


def execute(command):
    """Returns the time taken and the finished process. Success is judged by there being output, as
    eu-stack can exit with a failure after printing good stacks."""
    start = time.perf_counter()
    result = subprocess.run([str(word) for word in command], capture_output=True, env=ENVIRONMENT)
    elapsed = time.perf_counter() - start
    assert result.stdout, result.stderr
    return elapsed, result


def wall_time(command):
    return execute(command)[0]


def pause(words):
    """The milliseconds for which a dump says that it paused the job."""
    return float(re.search(rb"paused ([\d.]+) ms", execute(words)[1].stdout)[1])


def busy_for(seconds):
    """A control: a command that only computes for that long."""
    return ["sh", "-c", f"echo; timeout {seconds} sh -c 'while :; do :; done'"]


def peak_memory(command):
    """Peak resident memory in MiB. It goes through time(1), because a child that Python forks would
    start with Python's own peak."""
    return int(execute([tool("time"), "-f", "%M", *command])[1].stderr.split()[-1]) / 1024


def meter(job):
    """Asks metered.py for its stalls since the last call. The signal is aimed at the main thread:
    otherwise another thread could take it while the main one is stopped, and a busy 3.11 would
    never run the handler."""
    LIBC.tgkill(job.pid, job.pid, signal.SIGUSR1)
    return json.loads(job.read_line())
