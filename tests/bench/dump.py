"""Benchmarks of one dump, against py-spy, PyStack and eu-stack."""
import contextlib
import tempfile
from functools import partial

from support.jobs import SCENES, TESTS, Job
from support.product import command
from support.pythons import chosen
from support.tools import find_python, from_conda, output_of, tool

from .measure import execute, interleave, medians, meter, peak_memory, wall_time

PEERS = "py-spy", "PyStack", "eu-stack"


def contenders(pid):
    return {
        "lwpstack": command(pid),
        "lwpstack --no-lines": command("--no-lines", pid),
        "py-spy": [from_conda("peers", "py-spy"), "dump", "--native", "--pid", pid],
        "PyStack": [from_conda("peers", "pystack"), "remote", "--native-all", pid],
        "eu-stack": [tool("eu-stack"), "-p", pid],
    }


def each(measure, commands):
    return {name: partial(measure, words) for name, words in commands.items()}


def compare(job, verdicts):
    commands = contenders(job.settle().pid)
    times = medians(interleave(each(wall_time, commands), 15), "ms", 1e3)
    fastest = min(times[peer] for peer in PEERS)
    verdicts.check("time against the fastest peer", times["lwpstack"] / fastest, at_most=1 / 3)
    verdicts.check("the same with --no-lines", times["lwpstack --no-lines"] / fastest,
                   at_most=1 / 10)
    peaks = medians(interleave(each(peak_memory, commands), 3), "MiB")
    verdicts.check("memory against PyStack", peaks["lwpstack"] / peaks["PyStack"], at_most=1)
    verdicts.check("lines of text", execute(commands["lwpstack"])[1].stdout.count(b"\n"),
                   at_most=100)


def tensorflow(verdicts):
    """wall time and peak memory of a dump of tf_hang.py"""
    with Job(from_conda("tensorflow", "python"), SCENES / "tf_hang.py") as job:
        compare(job, verdicts)


def modern(verdicts):
    """wall time and peak memory of a dump of 86 idle threads on CPython 3.13"""
    # TensorFlow 1.10 does not run on 3.13, so sized.py stands in for tf_hang.py.
    with Job(find_python("3.13"), SCENES / "sized.py", 84, 10) as job:
        compare(job, verdicts)


def stall(verdicts):
    """the longest stall that metered.py measures during a dump"""
    for version in chosen(["2.7", "3.13"]):
        print(f"  -- CPython {version}", flush=True)
        with Job(find_python(version), SCENES / "metered.py") as job:
            def longest(words):
                meter(job)
                execute(words)
                return meter(job)["longest_s"]

            commands = {**contenders(job.pid), "nothing (echo)": ["echo"]}
            stalls = medians(interleave(each(longest, commands), 21), "ms", 1e3)
        verdicts.check(f"{version}: stall against py-spy", stalls["lwpstack"] / stalls["py-spy"],
                       at_most=0.1)


def scaling(verdicts):
    """wall time with ten times the threads or the depth; without source lines, a fixed cost"""
    sizes = {"200 threads": (200, 1), "2,000 threads": (2000, 1),
             "2,000 deep": (0, 2000), "20,000 deep": (0, 20000)}
    with contextlib.ExitStack() as jobs:
        commands = {
            name: command("--no-lines", jobs.enter_context(
                Job(find_python("2.7"), SCENES / "sized.py", *size)).settle().pid)
            for name, size in sizes.items()}
        times = medians(interleave(each(wall_time, commands), 11), "ms", 1e3)
    verdicts.check("threads", times["2,000 threads"] / times["200 threads"], at_most=12)
    verdicts.check("depth", times["20,000 deep"] / times["2,000 deep"], at_most=12)


def stuck(verdicts):
    """wall time of a dump of a process with a thread in state D"""
    with tempfile.TemporaryDirectory() as folder:
        output_of("gcc", "-O2", "-D_GNU_SOURCE", TESTS / "programs" / "lifecycle.c", "-pthread",
                  "-ldl", "-o", f"{folder}/lifecycle")
        with Job(f"{folder}/lifecycle", "vfork") as job:
            commands = {f"--stop {mode}": command("--stop", mode, job.pid)
                        for mode in ("safe", "all")}
            times = medians(interleave(each(wall_time, commands), 5), "ms", 1e3)
    verdicts.check("seconds", max(times.values()), at_most=1)


BENCHMARKS = {"dump": tensorflow, "dump-3.13": modern, "dump-stall": stall,
              "dump-scaling": scaling, "dump-stuck": stuck}
