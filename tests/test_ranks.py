"""Tests of the verdict on real training jobs: those in hangs/ranks and, if LWPSTACK_SERVICES is
set, those in hangs/runtimes."""
import json
import re
import time
from pathlib import Path

import pytest

from support.jobs import children_of, descendants_of
from support.processor import PERF_EVENT_OPEN
from support.privileges import needs_root
from support.product import DUMPS, PROGRAM, run, whole_dump
from support.stalls import await_checks, await_dump, kinds
from support.tools import output_of
from support.verdicts import (BANNER, FOLDERS, HANGS, await_quiet, check_live_and_saved, header_of,
                              jobs)

TRAINING = [folder for folder in FOLDERS if folder in ("ranks", "runtimes")]
# This is well above the longest step of the healthy jobs that has no progress in it.
STALL = ["--stall", "3s"]


def headlines(whole):
    return [finding["text"].splitlines()[0] for finding in whole["findings"]]


def ranks_by_pid(job):
    """The rank in the variables that each of the launcher's children started with."""
    return {pid: int(re.search(rb"\bRANK=(\d+)", Path(f"/proc/{pid}/environ").read_bytes())[1])
            for pid in children_of(job.pid)}


@pytest.mark.parametrize("path, version", jobs(False, TRAINING))
def test_a_hung_job_gets_its_verdict_in_a_dump_in_top_and_in_a_stall(start, screen, watch, tmp_path,
                                                                     path, version):
    header = header_of(path)
    job = start(path, version)
    if path.parent.name == "ranks" or header["kind"]:
        screen.resize(250, 40)
        screen.start("-s", job.pid).expect(BANNER)
        screen.press("q")
    else:
        await_quiet(job, 0)
    live = check_live_and_saved(header, job, tmp_path)
    watch(job, "-s", *STALL)
    stalled = await_dump(tmp_path / "dump.json")
    assert kinds(stalled) == ["stall", *header["kind"]]
    assert headlines(stalled)[1:] == headlines(live)


@pytest.mark.parametrize("path, version", jobs(True, TRAINING))
def test_a_healthy_job_is_not_accused_by_a_dump_by_top_or_by_watch(start, screen, watch, tmp_path,
                                                                   path, version):
    job = start(path, version)
    for _ in range(min(max(DUMPS, 20), 100)):
        whole = whole_dump("-s", job.pid, status=None)
        assert whole["findings"] == [] and whole["summary"]
    screen.resize(200, 40)
    screen.start("-s", job.pid)
    # A rank is given 10 s before it counts as stuck.
    deadline = time.monotonic() + 12
    while time.monotonic() < deadline:
        text = screen.text()
        assert "[Threads]" in text and not re.search(BANNER, text, re.MULTILINE), text
        time.sleep(0.2)
    screen.press("q")
    if header_of(path)["works"]:
        await_checks(watch(job, "-s", *STALL), 14)
        assert not (tmp_path / "dump.json").exists()


def test_a_loop_with_no_variable_is_not_accused_without_breakpoints(start, build):
    job = start(HANGS / "ranks" / "healthy_mpi_without_variables.py", "mpi")
    without_perf = build("forbid_reads.c", f"-DCALL={PERF_EVENT_OPEN}")
    whole = json.loads(output_of(without_perf, PROGRAM, "-s", "--no-lines", "-f", "json", job.pid))
    assert whole["findings"] == [] and len(whole["processes"]) == 3


@needs_root
@pytest.mark.left_out_of_ci
def test_a_stuck_loader_whole_and_in_parts(start, tmp_path):
    job = start(HANGS / "ranks" / "loader_worker_stuck.py", "ml")
    await_quiet(job, 0)
    dumps = [whole_dump("-s", job.pid) for _ in range(20)]
    assert len({tuple(headlines(whole)) for whole in dumps}) == 1 and dumps[0]["findings"]

    ranks = ranks_by_pid(job)
    processes = {process["pid"]: process for process in dumps[0]["processes"]}
    assert {pid: found["rank"] for pid, found in processes.items() if "rank" in found} == ranks
    assert {pid: (found["worker"], found["parent_rank"]) for pid, found in processes.items()
            if "worker" in found} \
        == {worker: ("loader", rank) for pid, rank in ranks.items() for worker in children_of(pid)}
    [stuck] = [pid for pid in descendants_of(job.pid)
               if any(fd.resolve().name == "shard-1" for fd in Path(f"/proc/{pid}/fd").iterdir())]
    assert f"loader worker {stuck} of rank 1, in read_shard" in dumps[0]["findings"][0]["text"]

    pids = {rank: pid for pid, rank in ranks.items()}
    alone = whole_dump(pids[0], pids[2])
    assert alone["findings"] == []
    assert f"rank 1 (process {pids[1]}) is not in this dump" in alone["summary"][0]["text"]
    text = run("--no-lines", *pids.values()).stdout
    assert f"from loader worker {stuck}\n    that child process is not in this dump: add -s" in text

    for rank, pid in pids.items():
        run("--no-lines", "-s", "-o", tmp_path / f"{rank}.json", pid)
    merged = json.loads(run("report", "-f", "json", *tmp_path.glob("*.json")).stdout)
    assert headlines(merged) == headlines(dumps[0])
