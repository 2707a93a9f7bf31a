"""Measuring on a noisy machine."""
import json
import os
import random
import signal
import statistics
import subprocess
import time

from support.jobs import LIBC
from support.tools import tool

# No peer may go to the network for symbols.
ENVIRONMENT = {**os.environ, "DEBUGINFOD_URLS": ""}


class Verdicts:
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


def interleave(measures, rounds):
    """All results of each measure. Each round runs every one once, in a new order."""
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
    """Returns the time taken and the output. eu-stack fails on good stacks, so it is that which
    shows that the tool worked."""
    start = time.perf_counter()
    result = subprocess.run([str(word) for word in command], capture_output=True, env=ENVIRONMENT)
    elapsed = time.perf_counter() - start
    assert result.stdout, result.stderr
    return elapsed, result


def wall_time(command):
    return execute(command)[0]


def peak_memory(command):
    """In MiB. A child forked by Python would start with Python's own peak."""
    return int(execute([tool("time"), "-f", "%M", *command])[1].stderr.split()[-1]) / 1024


def meter(job):
    """What metered.py has felt since it was last asked. The signal is for its main thread: while
    that is held, another would take it, and a busy 3.11 would not notice."""
    LIBC.tgkill(job.pid, job.pid, signal.SIGUSR1)
    return json.loads(job.read_line())
