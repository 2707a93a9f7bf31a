"""Benchmarks of what lwpstack needs for a whole node: many processes, or very many threads."""
import contextlib
import tempfile
import time
from functools import partial

from support.jobs import SCENES, Job, await_stillness, descendants_of, status_of
from support.product import command
from support.terminals import Terminal
from support.tools import find_python

from .measure import each, interleave, medians, native_calls, pause, peak_memory, wall_time

MEGABYTES_IN_MIB = 2**20 / 1e6


def start_forks(count):
    job = Job(find_python("3.13"), SCENES / "many_forks.py", count)
    await_stillness(lambda: [job.pid, *descendants_of(job.pid)], "S")
    return job


def run_dump(job, _):
    words = command("dump", "-s", job.pid)
    return wall_time(words), peak_memory(words)


def run_record(job, _):
    """The time is that of a recording of one tick, and the memory that of three seconds."""
    with tempfile.NamedTemporaryFile() as output:
        words = partial(command, "record", "-s", "--force", "-o", output.name, job.pid, "-d")
        return wall_time(["sh", "-c", 'echo; exec "$@"', "sh", *words("10ms")]), \
            peak_memory(["sh", "-c", 'echo; exec "$@"', "sh", *words(3)])


def run_top(job, count):
    """The time is that until all the processes are on the screen."""
    start = time.perf_counter()
    with Terminal("top", "-s", job.pid) as terminal:
        terminal.expect(f"{count} asleep")
        elapsed = time.perf_counter() - start
        while time.perf_counter() < start + elapsed + 3:
            terminal.read(0.1)
        return elapsed, int(status_of(terminal.process.pid)["VmHWM"].split()[0]) / 1024


def forks(verdicts):
    """time and peak memory with 300 forks of one interpreter, against 30"""
    with start_forks(30) as few, start_forks(300) as many:
        for name, run in ("dump -s", run_dump), ("record -s", run_record), ("top -s", run_top):
            print(f"  -- {name}", flush=True)
            results = interleave({"30 forks": partial(run, few, 30),
                                  "300 forks": partial(run, many, 300)}, 5)
            times, peaks = (
                medians({size: [pair[index] for pair in pairs] for size, pairs in results.items()},
                        unit, scale) for index, unit, scale in ((0, "ms", 1e3), (1, "MiB", 1)))
            verdicts.check(f"{name}: time", times["300 forks"] / times["30 forks"], at_most=12)
            verdicts.check(f"{name}: MB", peaks["300 forks"] * MEGABYTES_IN_MIB, at_most=300)


def frame_pointers(verdicts):
    """time and pause of a dump of 2,000 sleepers in code with frame pointers, against 200"""
    with native_calls() as library, contextlib.ExitStack() as jobs:
        commands = {
            f"{count:,} threads": command(jobs.enter_context(
                Job(find_python("3.13"), SCENES / "frame_pointer_threads.py", library,
                    count)).settle().pid)
            for count in (200, 2000)}
        times = medians(interleave(each(wall_time, commands), 11), "ms", 1e3)
        print("  paused:")
        pauses = medians(interleave(each(pause, commands), 5), "ms")
    verdicts.check("time", times["2,000 threads"] / times["200 threads"], at_most=12)
    verdicts.check("ms paused", pauses["2,000 threads"], at_most=50)


BENCHMARKS = {"forks": forks, "frame-pointers": frame_pointers}
