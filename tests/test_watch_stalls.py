"""Tests that `watch --stall` dumps a job that makes no progress, and no other."""
import os
import re
import signal
import subprocess

import pytest

from support.jobs import PATIENCE, SCENES, end_with_descendants, status_of, wait_for
from support.processor import PERF_EVENT_OPEN
from support.mpi import VERDICT, mpirun
from support.privileges import AS_NOBODY, needs_root
from support.product import PROGRAM, run, whole_dump
from support.stalls import await_checks, await_dump, kinds
from support.tools import SYSTEM_PYTHON, system_python
from support.verdicts import await_quiet, header_of, jobs_once

# This is long enough that a healthy job gets to run within it, even on a busy machine.
STALL = ["--stall", "1s"]


def test_a_deadlock_is_dumped_once(some_python, hang, watch, tmp_path):
    job = hang(some_python, "rlocks")
    watcher = watch(job, "--stall", "200ms")
    whole = await_dump(tmp_path / "dump.json")
    assert kinds(whole) == ["stall", "deadlock"]
    assert re.fullmatch(r"the job made no progress for [\d.]+ m?s", whole["findings"][0]["text"])
    assert whole["processes"][0]["threads"][0]["stalled_us"] >= 200e3
    await_checks(watcher, 20)
    assert [path.name for path in tmp_path.iterdir()] == ["dump.json"]


@pytest.mark.parametrize("path, version", jobs_once(False, ["threads"]))
@pytest.mark.left_out_of_ci
def test_every_hung_job_stalls(start, watch, tmp_path, path, version):
    job = start(path, version)
    await_quiet(job, len(header_of(path)["busy"]))
    watch(job, "-s", *STALL)
    assert kinds(await_dump(tmp_path / "dump.json"))[0] == "stall"


@needs_root
def test_a_child_that_may_not_be_read_is_named_at_the_start(spawn, run_limited):
    job = spawn("sh", "-c", 'sleep 600 & exec "$@"', "sh", "setpriv", *AS_NOBODY, "sh", "-c",
                "echo ready; exec sleep 600")
    [child] = job.children()
    result = run_limited([*AS_NOBODY, "timeout", "--preserve-status", "3"], "watch", "-s",
                         "--no-crashes", "--stall", "1h", job.pid)
    assert re.search(f"process {child}.*, so --stall cannot see", result.stderr)


def test_each_stall_is_dumped(spawn, faults, watch, tmp_path):
    job = spawn(system_python(), SCENES / "stalls.py", "now_and_then", faults)
    watch(job, "--stall", "200ms")
    for name in "dump.json", "dump.2.json", "dump.3.json":
        assert kinds(await_dump(tmp_path / name)) == ["stall"] and job.ask() == "woke"


def test_a_deadlock_beside_a_thread_that_works(spawn, faults, watch, tmp_path):
    job = spawn(system_python(), SCENES / "stalls.py", "deadlock_beside_work", faults)
    watcher = watch(job, *STALL)
    stall, deadlock = await_dump(tmp_path / "dump.json")["findings"]
    assert stall["threads"] == deadlock["threads"] and "and saver" in stall["text"]
    await_checks(watcher, 12)
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("scene", ["spin", "patient", "joins_briefly", "polls_pipe"])
def test_a_wait_that_keeps_waking_is_a_stall(old_python, faults, watch, tmp_path, scene):
    """The job poses as an MPI rank, whose spinning is recognised even without hardware
    breakpoints."""
    watch(old_python.start("stalls.py", scene, faults, env={"RANK": 0}), "--stall", "300ms")
    assert kinds(await_dump(tmp_path / "dump.json")) == ["stall"]


@pytest.mark.parametrize("scene", ["long_calls", "long_sleeps", "busy_worker", "trickle",
                                   "drains_pipe"])
def test_a_loop_around_one_call_is_no_stall(some_python, faults, watch, tmp_path, scene):
    await_checks(watch(some_python.start("stalls.py", scene, faults), *STALL), 14)
    assert not list(tmp_path.iterdir())


def test_one_short_sleep_may_outlast_the_limit(spawn, faults, watch, tmp_path):
    job = spawn(system_python(), SCENES / "stalls.py", "sleeps_past_the_limit", faults)
    await_checks(watch(job, "-s", *STALL), 30)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("scene, rank", [("long_calls", ""), ("spin", "0")])
def test_stalls_without_hardware_breakpoints(spawn, build, faults, tmp_path, scene, rank):
    job = spawn(system_python(), SCENES / "stalls.py", scene, faults, env={"RANK": rank})
    watcher = spawn(build("forbid_reads.c", f"-DCALL={PERF_EVENT_OPEN}"), PROGRAM, "watch", *STALL,
                    "-o", tmp_path / "dump.json", job.pid, ready=False, stderr=subprocess.STDOUT)
    assert watcher.read_line().startswith("lwpstack: hardware breakpoints are not available, so ")
    if scene == "spin":
        assert kinds(await_dump(tmp_path / "dump.json")) == ["stall"]
    else:
        await_checks(watcher, 14)
        assert not (tmp_path / "dump.json").exists()


def test_a_parent_that_waits_for_children_gets_a_hint(spawn, watch, tmp_path):
    watch(spawn("sh", "-c", "echo ready; sleep 600; :"), "--stall", "100ms")
    assert "counts with -s" in await_dump(tmp_path / "dump.json")["processes"][0]["warnings"][0]


def test_a_stopped_job_has_not_stalled(spawn, watch, tmp_path):
    job = spawn("sh", "-c", "echo ready; read line")
    job.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: status_of(job.pid)["State"][0] == "T", "it stops")
    await_checks(watch(job, "--stall", "200ms"), 20)
    assert not list(tmp_path.iterdir())
    assert kinds(whole_dump(job.pid)) == ["stopped"]
    job.process.send_signal(signal.SIGCONT)
    assert kinds(await_dump(tmp_path / "dump.json")) == ["stall"]


@pytest.mark.parametrize("scene", ["stuck", "uneven"])
def test_ranks_in_a_collective(spawn, request, watch, tmp_path, scene):
    job = spawn(*mpirun(tmp_path, 4), SYSTEM_PYTHON, SCENES / "ranks.py", scene)
    request.addfinalizer(lambda: end_with_descendants(job))
    watcher = watch(job, "-s", *STALL)
    if scene == "uneven":
        await_checks(watcher, 14)
        assert not (tmp_path / "dump.json").exists()
        return
    stall, odd = await_dump(tmp_path / "dump.json")["findings"]
    assert stall["kind"] == "stall" and odd["text"].startswith(VERDICT)
    watcher.process.terminate()
    assert watcher.process.wait(PATIENCE) == 0


def test_no_crashes_dumps_a_stall_and_ends_with_the_job(some_python, hang, spawn, tmp_path):
    job = hang(some_python, "rlocks")
    watcher = spawn(PROGRAM, "watch", "--no-crashes", "--no-lines", "--stall", "200ms", "-o",
                    tmp_path / "dump.json", job.pid, ready=False)
    assert kinds(await_dump(tmp_path / "dump.json")) == ["stall", "deadlock"]
    wait_for(job.is_free, "nothing is attached")
    job.process.send_signal(signal.SIGABRT)
    assert watcher.process.wait(PATIENCE) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["dump.json"]


def test_no_crashes_leaves_a_command_untraced_and_passes_its_status_on():
    result = run("watch", "--no-crashes", "--stall", "1h", "--", "sh", "-c",
                 "grep TracerPid /proc/$$/status; exit 7", status=7)
    assert (result.stdout, result.stderr) == ("TracerPid:\t0\n", "")


def test_no_crashes_keeps_watching_a_child_whose_parent_has_exited(spawn, tmp_path):
    job = spawn("sh", "-c", "sleep 600 & echo ready; read line")
    [child] = job.children()
    watcher = spawn(PROGRAM, "watch", "--no-crashes", "-s", "--stall", "200ms", "-o",
                    tmp_path / "%p.json", job.pid, ready=False)
    assert [process["pid"] for process in await_dump(tmp_path / f"{job.pid}.json")["processes"]] \
        == [job.pid, child]
    job.process.stdin.write(b"\n")
    wait_for(lambda: status_of(job.pid)["State"][0] == "Z", "the parent exits")
    await_checks(watcher, 3)
    os.kill(child, signal.SIGKILL)
    assert watcher.process.wait(PATIENCE) == 0
