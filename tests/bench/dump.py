"""Benchmarks of one dump, against py-spy, PyStack and eu-stack."""
import contextlib
import socket
import tempfile
import time

from support.jobs import SCENES, TESTS, Job
from support.product import command
from support.pythons import chosen
from support.tools import find_python, from_conda, output_of, tool
from support.verdicts import await_ready

from .measure import busy_for, each, execute, interleave, medians, meter, peak_memory, wall_time

PEERS = "py-spy", "PyStack", "eu-stack"


def contenders(pid):
    return {
        "lwpstack": command(pid),
        "py-spy": [from_conda("peers", "py-spy"), "dump", "--native", "--pid", pid],
        "PyStack": [from_conda("peers", "pystack"), "remote", "--native-all", pid],
        "eu-stack": [tool("eu-stack"), "-p", pid],
    }


def compare(job, verdicts, others=None):
    """Returns the times of the contenders and of the other commands."""
    commands = {**contenders(job.pid), **(others or {})}
    times = medians(interleave(each(wall_time, commands), 21), "ms", 1e3)
    peaks = medians(interleave(each(peak_memory, commands), 3), "MiB")
    verdicts.check("memory against PyStack", peaks["lwpstack"] / peaks["PyStack"], at_most=1)
    verdicts.check("lines of text", execute(commands["lwpstack"])[1].stdout.count(b"\n"),
                   at_most=100)
    return times


def tensorflow(verdicts):
    """wall time and peak memory of a dump of tf_hang.py"""
    with Job(from_conda("tensorflow", "python"), SCENES / "tf_hang.py") as job:
        times = compare(job.settle(), verdicts)
    verdicts.check("tf_hang.py against the fastest peer",
                   times["lwpstack"] / min(times[peer] for peer in PEERS), at_most=1 / 15)


def modern(verdicts):
    """wall time and peak memory of a dump of 86 idle threads on CPython 3.13"""
    # TensorFlow 1.10 does not run on 3.13, so sized.py stands in for tf_hang.py.
    with Job(find_python("3.13"), SCENES / "sized.py", 84, 10) as job:
        times = compare(job.settle(), verdicts, {
            "lwpstack -f json": command("-f", "json", job.pid),
            "lwpstack --frames python": command("--frames", "python", job.pid),
            "py-spy without --native": [from_conda("peers", "py-spy"), "dump", "--pid", job.pid]})
    for ours, peer, share in [("lwpstack", "py-spy", 1 / 4), ("lwpstack -f json", "py-spy", 2 / 3),
                              ("lwpstack --frames python", "py-spy without --native", 1 / 2)]:
        verdicts.check(f"3.13: {ours} against {peer}", times[ours] / times[peer], at_most=share)


def pytorch(verdicts):
    """wall time and peak memory of a dump of one rank of a hung PyTorch job"""
    with socket.create_server(("127.0.0.1", 0)) as free:
        settings = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free.getsockname()[1],
                    "WORLD_SIZE": 2, "GLOO_SOCKET_IFNAME": "lo"}
    words = from_conda("python-ml", "python"), TESTS / "hangs" / "ranks" / "skipped_batch.py"
    with Job(*words, env={**settings, "RANK": 0}, ready=False) as first, \
            Job(*words, env={**settings, "RANK": 1}, ready=False) as second:
        await_ready(second)
        time.sleep(1)  # some of its threads poll, so it never settles
        times = compare(first, verdicts)
    verdicts.check("a PyTorch rank against py-spy", times["lwpstack"] / times["py-spy"],
                   at_most=1 / 20)


def stall(verdicts):
    """the longest stall that metered.py measures during a dump"""
    for version in chosen(["2.7", "3.13"]):
        print(f"  -- CPython {version}", flush=True)
        with Job(find_python(version), SCENES / "metered.py") as job:
            def longest(words):
                meter(job)
                execute(words)
                return meter(job)["longest_s"]

            commands = contenders(job.pid)
            took = min(wall_time(commands["lwpstack"]) for _ in range(3))
            commands["control"] = busy_for(took)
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


BENCHMARKS = {"dump": tensorflow, "dump-3.13": modern, "dump-pytorch": pytorch,
              "dump-stall": stall, "dump-scaling": scaling, "dump-stuck": stuck}
