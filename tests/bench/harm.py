"""Counts the calls that lwpstack spoils in jobs that would notice a careless stop."""
import contextlib
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from support.jobs import SCENES, Job
from support.product import command
from support.slow_fs import SlowFileSystem
from support.tools import compile_into, find_python

SECONDS = 5
C_SCENES = ["pipe-writes", "socket-sends", "random-reads", "waking-reads", "writes-beside-children",
            "file-sends", "thread-for-each-write"]


def under_record(job, words):
    with subprocess.Popen([*words("record"), "-r", "1000", "-o", os.devnull, str(job.pid)],
                          stderr=subprocess.PIPE, text=True) as recorder:
        time.sleep(SECONDS)
        recorder.send_signal(signal.SIGINT)
        return recorder.communicate()[1]


def under_dumps(job, words):
    messages, end = "", time.monotonic() + SECONDS
    while time.monotonic() < end:
        messages += subprocess.run([*words("dump"), str(job.pid)], capture_output=True,
                                   text=True, check=True).stderr
    return messages


def count_faults(start_job, activity, prefix, stop):
    """Returns the job's calls, how many of them went wrong, and whether lwpstack said so."""
    with start_job() as job:
        time.sleep(0.2)
        messages = activity(
            job, lambda name: [*prefix, *command(name, "--no-lines", "--stop", stop)])
        calls, faults = map(int, job.ask().split())
    return calls, faults, "a stop interrupted" in messages


def make_jobs(folder, cleanup):
    def spawn(*words, **options):
        return cleanup.enter_context(Job(*words, **options))

    def python(*arguments):
        return lambda: Job(find_python("3.13"), SCENES / "fragile_io.py", *arguments)

    program = compile_into(folder / "fragile_calls", "fragile_calls.c")
    jobs = {scene: lambda scene=scene: Job(program, scene) for scene in C_SCENES}
    os.mkfifo(folder / "fifo")
    spawn("sh", "-c", f"while :; do cat {folder / 'fifo'} >/dev/null; done", ready=False)
    jobs["python-writes"] = python("writes", folder / "fifo")
    (folder / "mount").mkdir()
    mount = SlowFileSystem(spawn, compile_into(folder / "slow_fs", "slow_fs.c"), folder / "mount",
                           0.001)
    jobs["python-exists"] = python("exists", mount.file)
    return jobs


def harm(verdicts):
    """calls that went wrong, of all calls: at 1,000 Hz, and under one dump after another"""
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as cleanup:
        folder = Path(name)
        no_perf = compile_into(folder / "no_perf", "forbid_reads.c", "-DCALL=SYS_perf_event_open")
        modes = {"--stop all": ([], "all"), "perf": ([], "safe"), "no perf": ([no_perf], "safe")}
        totals = {mode: [0, 0] for mode in modes}
        silent = 0
        for scene, start_job in make_jobs(folder, cleanup).items():
            for label, activity in ("record", under_record), ("dumps", under_dumps):
                print(f"  {scene:24}{label:8}", end="")
                for mode, (prefix, stop) in modes.items():
                    calls, faults, reported = count_faults(start_job, activity, prefix, stop)
                    print(f"  {mode}: {f'{faults} of {calls}':16}", end="", flush=True)
                    totals[mode] = [totals[mode][0] + faults, totals[mode][1] + calls]
                    silent += stop == "safe" and faults and not reported
                print()
    shares = {mode: faults / calls for mode, (faults, calls) in totals.items()}
    verdicts.check("calls that went wrong with perf events", totals["perf"][0], at_most=0)
    verdicts.check("their share without perf events, against --stop all",
                   shares["no perf"] / shares["--stop all"], at_most=0.01)
    verdicts.check("runs in which a call went wrong with no warning", silent, at_most=0)


BENCHMARKS = {"harm": harm}
