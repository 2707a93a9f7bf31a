"""A benchmark of how soon `watch --stall` dumps a job that hangs."""
import os
import subprocess
import tempfile
import time
from pathlib import Path

from support.jobs import Job, end_with_descendants, wait_for
from support.product import PROGRAM
from support.verdicts import SETTINGS, await_quiet, await_ready, command_of, header_of, jobs_once

LIMIT = 3


def time_to_dump(path, version, folder):
    """The time from the start of `watch` until its dump is saved. The job is hung by then."""
    job = Job(*command_of(path, version, folder), cwd=folder, ready=False,
              env={"TMPDIR": folder, **SETTINGS}, stderr=subprocess.DEVNULL)
    try:
        await_ready(job)
        if path.parent.name == "threads":
            await_quiet(job, len(header_of(path)["busy"]))
        else:
            time.sleep(LIMIT)
        start, dump = time.monotonic(), folder / "dump.json"
        with Job(PROGRAM, "watch", "-s", "--stall", f"{LIMIT}s", "-o", dump, job.pid, ready=False,
                 stderr=subprocess.DEVNULL):
            wait_for(dump.exists, f"{path.name} is dumped")
            return time.monotonic() - start
    finally:
        end_with_descendants(job)


def stall_time(verdicts):
    """the time until --stall dumps each hung job of tests/hangs, divided by its limit"""
    folders = ["threads", "ranks", "runtimes"] if os.geteuid() == 0 else ["threads"]
    ratios = {}
    for job in jobs_once(False, folders):
        with tempfile.TemporaryDirectory() as folder:
            ratios[job.id] = time_to_dump(*job.values, Path(folder)) / LIMIT
        print(f"  {job.id:48}{ratios[job.id]:6.2f}", flush=True)
    verdicts.check(f"the latest of {len(ratios)} dumps", max(ratios.values()), at_most=1.5)


BENCHMARKS = {"stall-time": stall_time}
