"""Tests that a dump names what keeps a job from running: a stop, a frozen cgroup, a CPU quota, or
memory pressure."""
import contextlib
import os
import signal
import uuid
from pathlib import Path

import pytest

from support.jobs import SCENES, SPINS, wait_for
from support.privileges import needs_root
from support.product import only_finding, whole_dump
from support.recordings import read_lines, recording
from support.summaries import summary, thread_times
from support.tools import system_python

ROOT = Path("/sys/fs/cgroup")
IS_UNIFIED = (ROOT / "cgroup.controllers").exists()


@pytest.fixture
def confine(spawn):
    """Starts a job, and returns it with a function that moves it to a new cgroup of a controller.
    Under version 2 of cgroups, all controllers share one."""
    name = f"lwpstack-test-{uuid.uuid4().hex}"
    folders, jobs = set(), []

    def started(*command):
        jobs.append(spawn(*command))

        def move(controller):
            folder = ROOT / ("" if IS_UNIFIED else controller) / name
            folder.mkdir(exist_ok=True)
            folders.add(folder)
            (folder / "cgroup.procs").write_text(str(jobs[-1].pid))
            return folder
        return jobs[-1], move

    yield started
    for folder in folders:
        with contextlib.suppress(OSError):
            (folder / "freezer.state").write_text("THAWED")
    for job in jobs:
        job.close()
    for folder in folders:
        folder.rmdir()


def test_a_stopped_process(spawn):
    job = spawn(system_python(), SCENES / "summarized.py", "worker")
    [worker] = job.await_hang(job.pid).children()
    os.kill(worker, signal.SIGSTOP)
    wait_for(lambda: " T " in Path(f"/proc/{worker}/stat").read_text(), "it has stopped")
    finding, whole = only_finding("-s", job.pid)
    assert (finding["kind"], finding["threads"][0]["pid"]) == ("stopped", worker)
    assert f"kill -CONT {worker} " in finding["advice"]
    assert (whole["summary"][0]["state"], whole["summary"][0]["behind"]) == ("starved", 1)


@needs_root
@pytest.mark.parametrize("hierarchy", ["unified"] + ["freezer"] * (not IS_UNIFIED))
def test_a_frozen_cgroup(confine, hierarchy):
    job, move = confine(system_python(), "-c", SPINS)
    folder = move(hierarchy)
    assert whole_dump(job.pid)["findings"] == []
    if hierarchy == "unified":
        (folder / "cgroup.freeze").write_text("1")
        wait_for(lambda: "frozen 1" in (folder / "cgroup.events").read_text(), "it is frozen")
    else:
        (folder / "freezer.state").write_text("FROZEN")
        wait_for(lambda: "FROZEN" in (folder / "freezer.state").read_text(), "it is frozen")
    finding, _ = only_finding(job.pid)
    assert finding["kind"] == "frozen" and finding["text"].endswith(f" /{folder.name}")


def set_quota(folder, microseconds):
    (folder / ("cpu.max" if IS_UNIFIED else "cpu.cfs_quota_us")).write_text(str(microseconds))


@needs_root
def test_a_cpu_quota_is_named_only_while_it_throttles(confine):
    job, move = confine(system_python(), "-c", SPINS)
    folder = move("cpu")
    set_quota(folder, 2000)
    wait_for(lambda: "nr_throttled 0\n" not in (folder / "cpu.stat").read_text(), "it throttles")
    [entry] = whole_dump(job.pid)["summary"]
    assert entry["state"] == "starved" and "CPU quota of 2% of one processor" in entry["text"]
    set_quota(folder, 400000)
    [entry] = whole_dump(job.pid)["summary"]
    assert entry["state"] == "running"


@needs_root
def test_a_throttled_threads_profile_has_its_cpu_time_and_the_quota(confine, tmp_path):
    job, move = confine(system_python(), "-c", SPINS)
    set_quota(move("cpu"), 5000)
    path = tmp_path / "job.lwps"
    with recording(path, job.pid):
        wait_for(lambda: any("quota_percent" in line for line in read_lines(path))
                 and sum("cpu" in line for line in read_lines(path)) > 4, "the quota is recorded")
    text = summary(path)
    [times] = thread_times(text).values()
    assert "a CPU quota of 5% throttles the job" in text
    assert times["cpu"] < 0.1 * times["wall"] and times["no CPU"] > 0.8 * times["wall"]


@needs_root
def test_memory_pressure(confine):
    """Version 1 lets a cgroup wait at its limit where the kernel would kill. Version 2 throttles a
    cgroup that is far above memory.high."""
    grows = "print('ready', flush=True); input(); print('ready', flush=True); b'x' * (300 << 20)"
    job, move = confine(system_python(), "-c", grows)
    folder = move("memory")
    if IS_UNIFIED:
        (folder / "memory.high").write_text("20M")
    else:
        (folder / "memory.oom_control").write_text("1")
        (folder / "memory.limit_in_bytes").write_text("20M")
    job.ask()
    wait_for(lambda: "memory pressure" in whole_dump(job.pid)["summary"][0]["text"],
             "the pressure shows")
