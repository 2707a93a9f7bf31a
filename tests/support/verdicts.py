"""Starts the jobs of tests/hangs, and holds a dump to the verdict that each job's header gives.

The header is in the job's docstring, and has these fields:

    python   the interpreters to run it on: versions, `mpi` for Debian's with mpi4py, or the conda
             environments `web`, `web-VERSION`, `services`, `ml` and `horovod`
    start    `torchrun`, `mpirun` or `mpiexec` and a number of ranks, unless it is started plainly
    verdict  `finding`: the findings must say it; `summary`: the findings or the summary's first
             three entries must; `none`: there is no finding
    kind     the kind of each of the job's findings
    says     a pattern that the verdict and the first screen of the text dump must both match
    advice   a pattern that the advice of the job's first finding must match
    never    a kind of finding that would be wrong
    hides    text that the dump must not show
    entries  how many entries the summary has, apart from those of threads that are at work
    busy     once for each thread of the hung job that keeps computing
    works    present if the healthy job is at work, and not idle
"""
import collections
import contextlib
import json
import os
import re
import time
from pathlib import Path

import pytest

from . import pythons
from .jobs import TESTS, descendants_of, wait_for
from .mpi import mpirun
from .privileges import needs_root
from .product import run
from .tools import SYSTEM_PYTHON, find_python, from_conda

HANGS = TESTS / "hangs"
SCREEN_LINES = 24
# Each pause that a job makes on the way to its hang is shorter than this, in seconds.
QUIET_TIME = 0.6
FOLDERS = ["threads", "tasks", "ranks",
           *(["services", "runtimes"] if os.environ.get("LWPSTACK_SERVICES") else [])]
ENVIRONMENTS = ["services", "ml", "horovod"]
# Servers, PyTorch and Ray listen on every interface.
OWN_NETWORK = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
TORCHRUN = ["-m", "torch.distributed.run", "--master-addr", "127.0.0.1", "--local-addr",
            "127.0.0.1", "--nproc-per-node"]
BANNER = (r"^ (Deadlock|Orphaned lock|Blocked by a process|Nobody to wake it|Lost task|Stopped"
          r"|Frozen|Odd one out|Collectives differ|Missing rank)( \(inferred\))?: ")
SETTINGS = {"PYTHONWARNINGS": "ignore", "GLOO_SOCKET_IFNAME": "lo", "RAY_USAGE_STATS_ENABLED": 0}


def header_of(path):
    fields = collections.defaultdict(list)
    for name, value in re.findall(r"^(\w+): (.*)$", path.read_text().split('"""')[1], re.MULTILINE):
        fields[name].append(value)
    return fields


def jobs(healthy, folders=FOLDERS):
    """The parameters of a test: each job, on each of its interpreters."""
    paths = [path for folder in folders for path in sorted((HANGS / folder).glob("*.py"))
             if (header_of(path)["verdict"] == ["none"]) == healthy]
    return [pytest.param(path, version, id=f"{path.stem}-{version}",
                         marks=[needs_root] * (version in ENVIRONMENTS))
            for path in paths for version in pythons.chosen(header_of(path)["python"][0].split())]


def jobs_once(healthy, folders=FOLDERS):
    """Each job on one interpreter, for a test of code that does not depend on the version."""
    return list({job.values[0]: job for job in jobs(healthy, folders)}.values())


def command_of(path, version, folder):
    launcher, count = (header_of(path)["start"] or ["plainly 1"])[0].split()
    if launcher == "mpirun":
        return [*mpirun(folder, count), SYSTEM_PYTHON, path]
    if version not in ENVIRONMENTS:
        return [find_python(version), path]
    python = from_conda(f"python-{version}", "python")
    words = {"plainly": [python], "torchrun": [python, *TORCHRUN, count],
             "mpiexec": [python.with_name("mpiexec"), "-n", count, python]}
    return [*OWN_NETWORK, *words[launcher], path]


def await_ready(job):
    """Libraries such as gloo also write to standard output."""
    while "ready" not in job.read_line():
        pass
    return job


def demand_of(pid):
    """For each thread of the job, the seconds for which it has had or wanted a processor, and
    whether it wants one now."""
    demand = {}
    for process in pid, *descendants_of(pid):
        with contextlib.suppress(OSError):
            for task in Path(f"/proc/{process}/task").iterdir():
                seconds = sum(map(int, (task / "schedstat").read_text().split()[:2])) / 1e9
                demand[task] = seconds, (task / "stat").read_text().rpartition(") ")[2][0] == "R"
    return demand


def await_quiet(job, busy):
    """Waits until no thread starts or ends, and just the given number of them compute."""
    def is_quiet():
        before = demand_of(job.pid)
        time.sleep(QUIET_TIME)
        after = demand_of(job.pid)
        return before.keys() == after.keys() and busy == sum(
            (before[task][1] and after[task][1])
            or after[task][0] - before[task][0] > QUIET_TIME * 0.7
            for task in after)

    wait_for(is_quiet, "the job has reached its hang")


def check_verdict(header, dump, text):
    kinds = [finding["kind"] for finding in dump["findings"]]
    assert not set(kinds) & set(header["never"]), text
    assert kinds == header["kind"] or not header["kind"], text
    entries = dump["findings"] + (dump["summary"][:3] if header["verdict"] == ["summary"] else [])
    said = "\n".join(entry["text"] for entry in entries)
    screen = "\n".join(text.splitlines()[:SCREEN_LINES])
    for pattern in header["says"]:
        assert re.search(pattern, said, re.IGNORECASE), (pattern, said)
        assert re.search(pattern, screen, re.IGNORECASE), (pattern, screen)
    assert not any(secret in text + json.dumps(dump) for secret in header["hides"])
    for count in header["entries"]:
        assert int(count) == sum(entry["state"] in ("blocked", "polling", "idle")
                                 for entry in dump["summary"]), text
    for pattern in header["advice"]:
        assert re.search(pattern, dump["findings"][0]["advice"]), text
    assert all(f"\n  Try: {finding['advice']}\n" in text for finding in dump["findings"])
    listed = [thread["tid"] for entry in dump["summary"] for thread in entry["threads"]]
    assert sorted(listed) == sorted(thread["tid"] for process in dump["processes"]
                                    for thread in process["threads"])
    listed = [(task["pid"], task["task"]) for entry in dump["summary"]
              for task in entry.get("tasks", [])]
    assert sorted(listed) == sorted((process["pid"], task["task"]) for process in dump["processes"]
                                    for task in process.get("tasks", []))


def check_live_and_saved(header, job, folder):
    """Dumps the job once, checks its verdict, and checks that `report` makes the same one."""
    saved = folder / "live.json"
    run("-s", "--no-lines", "-o", saved, job.pid)
    live = json.loads(saved.read_text())
    check_verdict(header, live, run("report", saved).stdout)
    again = json.loads(run("report", "-f", "json", saved).stdout)
    assert (again["findings"], again["summary"]) == (live["findings"], live["summary"])
    return live
