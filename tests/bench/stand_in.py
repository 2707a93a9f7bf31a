"""A benchmark of whether `py-spy dump` answers within the 5 seconds that its callers allow."""
import os
import subprocess
import tempfile
import time
from pathlib import Path

from support.jobs import Job, descendants_of, end_with_descendants
from support.py_spy import ours, verdict_in
from support.verdicts import SETTINGS, await_ready, command_of, jobs_once

# The hang is young at the first dump, as lwpstack's own dump would then watch it longest.
HANG_AGE = 2
MAX_PROCESSES = 6


def timed_dump(pid, *flags):
    start = time.monotonic()
    result = ours("dump", "--native", "--pid", pid, *flags, status=None)
    return time.monotonic() - start, result


def slowest_dump(path, version, folder):
    """Dumps the whole job, and then its first processes one by one. Returns the longest time, and
    whether the whole job's dump succeeded with a verdict."""
    job = Job(*command_of(path, version, folder), cwd=folder, ready=False,
              env={"TMPDIR": folder, **SETTINGS}, stderr=subprocess.DEVNULL)
    try:
        await_ready(job)
        time.sleep(HANG_AGE)
        seconds, whole = timed_dump(job.pid, "--subprocesses")
        pids = [job.pid, *descendants_of(job.pid)][:MAX_PROCESSES]
        return max(seconds, *(timed_dump(pid)[0] for pid in pids)), \
            whole.returncode == 0 and "Summary" in verdict_in(whole.stdout)
    finally:
        end_with_descendants(job)


def py_spy_time(verdicts):
    """the longest time that `py-spy dump --native` takes on each hung job of tests/hangs"""
    folders = ["threads", "tasks", *(["ranks", "runtimes"] if os.geteuid() == 0 else [])]
    times, failed = [], 0
    for job in jobs_once(False, folders):
        with tempfile.TemporaryDirectory() as folder:
            seconds, succeeded = slowest_dump(*job.values, Path(folder))
        times.append(seconds)
        failed += not succeeded
        print(f"  {job.id:48}{seconds:6.2f} s{'' if succeeded else '  failed'}", flush=True)
    verdicts.check(f"the slowest dump of {len(times)} jobs, in seconds", max(times), at_most=5)
    verdicts.check("jobs whose dump failed", failed, at_most=0)


BENCHMARKS = {"py-spy-time": py_spy_time}
