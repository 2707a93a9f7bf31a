"""Tests of dumping a process whose threads are stuck, start and exit, or have another tracer."""
import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.jobs import PATIENCE, status_of, wait_for
from support.product import command, dump, functions, is_certain, only_thread, run
from support.tools import tool


def stuck_job(lifecycle):
    job = lifecycle("vfork", IDLE=2)
    wait_for(lambda: job.states() == {"S", "D"}, "a thread is in state D")
    return job


def assert_stuck_thread_is_shown_and_resumes(job, process):
    [thread] = [thread for thread in process["threads"] if thread["state"] == "D"]
    assert functions(thread)[:2] == ["vfork", "stuck"]
    assert thread["read"] == "asleep" and is_certain(thread)
    assert job.ask() == "resumed"


@pytest.mark.parametrize("stop", ["safe", "none"])
def test_a_thread_in_state_d_is_not_waited_for(lifecycle, stop):
    job = stuck_job(lifecycle)
    assert_stuck_thread_is_shown_and_resumes(job, dump(job, "--stop", stop, "--timeout", "1h"))


@pytest.mark.parametrize("timeout, microseconds", [("50ms", 50_000), ("0.8", 800_000)])
def test_stop_all_waits_for_a_thread_in_state_d(lifecycle, timeout, microseconds):
    job = stuck_job(lifecycle)
    start = time.monotonic()
    process = dump(job, "--stop", "all", "--timeout", timeout)
    assert time.monotonic() - start >= microseconds / 1e6
    assert_stuck_thread_is_shown_and_resumes(job, process)


def test_no_thread_is_held_while_another_is_awaited(lifecycle, spawn):
    job = stuck_job(lifecycle)
    [stuck] = [status["Pid"] for status in job.statuses() if status["State"][0] == "D"]
    sleeps = {status["Pid"]: status["voluntary_ctxt_switches"] for status in job.statuses()}
    dumper = spawn(*command("--stop", "all", "--timeout", "1h", job.pid), ready=False)

    def is_as_wanted(status):
        if status["Pid"] == stuck:
            return status["TracerPid"] != "0"
        was_stopped = status["voluntary_ctxt_switches"] != sleeps[status["Pid"]]
        return was_stopped and status["TracerPid"] == "0"

    wait_for(lambda: all(map(is_as_wanted, job.statuses())), "only the stuck thread is awaited")
    assert job.ask() == "resumed"
    assert dumper.process.wait() == 0


@pytest.mark.parametrize("stop", ["safe", "all"])
def test_all_threads_are_seen_at_one_moment(lifecycle, stop):
    job = lifecycle("turns", IDLE=30)
    counts, together = [], []

    def has_seen_enough():
        threads = dump(job, "--stop", stop)["threads"]
        counts.append(sum("inside" in functions(thread) for thread in threads
                          if "read_later" not in thread))
        assert counts[-1] <= 1
        together.append(not any("read_later" in thread for thread in threads))
        return sum(together) >= 40 and sum(counts) >= 10

    wait_for(has_seen_enough, "ten dumps have shown a thread inside")


@pytest.mark.parametrize("stop", ["safe", "all", "none"])
def test_threads_that_start_and_exit(lifecycle, stop):
    job = lifecycle("churn")
    seen = set()
    for _ in range(60):
        threads = dump(job, "--stop", stop)["threads"]
        seen.update(name for thread in threads for name in functions(thread))
        assert threads[0]["tid"] == job.pid and len(threads) >= 4
        assert all(thread["frames"] or "truncated" in thread for thread in threads)
    assert "churn_on" in seen
    job.assert_advances()


def test_threads_born_during_the_stop_are_included(lifecycle):
    """Short-lived threads each start their successor. By the time lwpstack has stopped the idle
    threads, the short-lived one that it listed first has long exited."""
    job = lifecycle("relay", IDLE=100)
    for _ in range(30):
        assert len(dump(job, "--stop", "all")["threads"]) >= 102
    job.assert_advances()


def test_a_main_thread_that_has_exited(lifecycle):
    job = lifecycle("main-exits").settle()
    wait_for(lambda: status_of(job.pid)["State"][0] == "Z", "the main thread has exited")
    thread = only_thread(job)
    assert thread["tid"] == job.tids()[1] and "survivor" in functions(thread)
    assert is_certain(thread)


def test_an_exit_during_the_dump(lifecycle):
    for _ in range(10):
        job = lifecycle("act-when-traced", IDLE=300)
        # The job exits when it sees itself traced. If it gets no processor in time, the dump
        # succeeds and another is needed.
        result = wait_for(lambda: (result := run("--no-lines", job.pid, status=None)).returncode
                          and result, "the job has exited")
        assert result.returncode == 1 and "has exited" in result.stderr
        assert job.process.wait(PATIENCE) == 7


def test_an_exec_during_the_dump(lifecycle):
    for _ in range(10):
        job = lifecycle("act-when-traced", IDLE=300, EXEC=1)
        wait_for(lambda: dump(job)["cmdline"] == ["lifecycle", "crowd"], "the new program is shown")
        assert job.read_line() == "ready"
        assert job.ask() == "0"


def test_a_target_that_execs_all_the_time(lifecycle):
    job = lifecycle("exec", IDLE=4, LIFE_US=10000)
    with_stacks = 0
    for _ in range(60):
        result = run("--no-lines", "-f", "json", job.pid, status=None)
        assert result.returncode == 0 or "keeps calling exec" in result.stderr
        for process in json.loads(result.stdout)["processes"]:
            with_stacks += any("idle" in functions(thread) for thread in process["threads"])
            assert not any("corrupt" in thread.get("truncated", {}).get("native", "")
                           for thread in process["threads"])
    assert with_stacks >= 10
    os.read(job.process.stdout.fileno(), 1 << 20)
    job.unread = b""
    assert job.read_line() == "ready"


def test_a_process_under_strace_is_read_without_a_stop(python):
    job = python.start("sized.py", 2, 3).settle()
    expected = [functions(thread) for thread in dump(job)["threads"]]
    tracing = [tool("strace"), "-f", "-qq", "-o", os.devnull, "-p", str(job.pid)]
    with subprocess.Popen(tracing) as strace:
        try:
            wait_for(lambda: all(status["TracerPid"] != "0" for status in job.statuses()),
                     "strace has attached")
            result = run("--no-lines", "-f", "json", job.settle().pid)
        finally:
            strace.kill()
    assert result.stderr.splitlines() == [f"lwpstack: process {job.pid} is traced by strace "
                                          f"({strace.pid}), so it was read as with --stop none"]
    [process] = json.loads(result.stdout)["processes"]
    assert [functions(thread) for thread in process["threads"]] == expected


def test_several_dumps_at_once(lifecycle):
    job = lifecycle("signals", IDLE=20)
    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(lambda _: run("--no-lines", "-f", "json", job.pid), range(45)):
            assert len(json.loads(result.stdout)["processes"][0]["threads"]) == 23
    job.assert_advances()
