"""Benchmarks of jobs with many tasks or greenlets."""
import contextlib
import itertools
import tempfile
from functools import partial

from support.jobs import SCENES, Job
from support.product import command
from support.tools import find_python

from .measure import busy_for, execute, interleave, medians, meter, pause, peak_memory, wall_time
from .record import column, observe

KINDS = ["asyncio", "gevent"]


def start(scene, *arguments):
    return Job(find_python("web"), SCENES / scene, *arguments)


def longest_stall(job, words):
    meter(job)
    execute(words)
    return meter(job)["longest_s"]


def scaling(verdicts):
    """wall time and memory with ten times the tasks"""
    for kind in KINDS:
        with start("many_tasks.py", kind, 10_000) as small, \
                start("many_tasks.py", kind, 100_000) as large:
            commands = {f"{kind} {size} {' '.join(flags)}": command("--no-lines", *flags, job.pid)
                        for size, job in (("10k", small), ("100k", large))
                        for flags in ([], ["--tasks"])}
            for measure, unit, rounds in (wall_time, "s", 5), (peak_memory, "MiB", 1):
                found = medians(interleave({name: partial(measure, words)
                                            for name, words in commands.items()}, rounds), unit)
                verdicts.check(f"{kind}: {measure.__name__}",
                               found[f"{kind} 100k --tasks"] / found[f"{kind} 10k --tasks"],
                               at_most=12)


def stall(verdicts):
    """the longest stall of a busy thread as the tasks and the heap grow, against that beside a
    program that only computes for as long as the dump takes"""
    sizes = {"10 tasks": [10], "100,000 tasks": [100_000], "10 tasks, 2 GiB": [10, 2048]}
    for kind, (name, size) in itertools.product(KINDS, sizes.items()):
        print(f"  {kind}, {name}:")
        with start("metered_tasks.py", kind, *size) as job:
            words = command("--no-lines", "--tasks", job.pid)
            took = medians(interleave({"wall time": partial(wall_time, words)}, 1), "s")
            medians(interleave({"reported pause": partial(pause, words)}, 3), "ms")
            busy = busy_for(took["wall time"])
            stalls = medians(interleave({"stall": partial(longest_stall, job, words),
                                         "beside the other": partial(longest_stall, job, busy)},
                                        5), "ms", 1e3)
        verdicts.check("the added stall in ms",
                       1e3 * (stalls["stall"] - stalls["beside the other"]), at_most=2)


def record(verdicts):
    """what --tasks adds to `record` at 100 Hz"""
    for kind in KINDS:
        for count in 100, 10_000:
            with contextlib.ExitStack() as stack:
                job = stack.enter_context(start("metered_tasks.py", kind, count))
                output = stack.enter_context(tempfile.NamedTemporaryFile())
                results = interleave({
                    f"{kind} {count} {' '.join(flags)}": partial(
                        observe, job, command("record", "--force", "-o", output.name, *flags,
                                              job.pid))
                    for flags in ([], ["--tasks"])}, 5)
            medians(column(results, "stall"), "% stalled", 100)
            cpu = medians(column(results, "cpu"), "% of a core", 100)
            verdicts.check("the added share of a core", max(cpu.values()) - min(cpu.values()),
                           at_most=0.25)


BENCHMARKS = {"tasks": scaling, "tasks-stall": stall, "tasks-record": record}
