"""Tests that a dump leaves the target as it was, whatever happens to lwpstack."""
import contextlib
import fcntl
import os
import random
import signal
import subprocess
import time

import pytest

from support.jobs import PATIENCE, status_of, syscall_of, wait_for
from support.privileges import needs_root
from support.processor import EPOLL_WAIT, IS_ARM, WRITE
from support.product import command, dump, functions, only_thread, python_frames, run
from support.soaking import kill_at_random, record_long, start_job

UNSEEN = ["futex", "nanosleep", "poll", "select", "pause", "pipe-read"]
INTERRUPTED = ["epoll", "sigtimedwait", "timed-socket"]
CUT_SHORT = ["pipe-write", "send", "recv-all"]


@contextlib.contextmanager
def running_dump(job, *arguments, stdout=subprocess.DEVNULL):
    """Runs a dump in a process group of its own, as a shell would, and kills it after the block."""
    with subprocess.Popen(command("--no-lines", *arguments, job.pid), stdout=stdout,
                          stderr=subprocess.DEVNULL, preexec_fn=os.setpgrp) as process:
        try:
            yield process
        finally:
            process.kill()


def catch_holding(job, process):
    """Waits until the job's second thread, or its only one, is traced, and returns the tracer's
    PID. Returns 0 if the dump ends before that is seen."""
    tid = job.tids()[:2][-1]
    while process.poll() is None:
        if tracer := int(status_of(job.pid, tid)["TracerPid"]):
            return tracer
    return 0


@pytest.mark.parametrize("scene", ["epoll", "event_loop"])
@pytest.mark.parametrize("stop", ["safe", "all"])
def test_epoll_survives_a_hundred_dumps(old_python, scene, stop):
    job = old_python.start("fragile.py", scene)
    for _ in range(100):
        assert scene in [frame[0] for frame in python_frames(only_thread(job, "--stop", stop))]
    assert job.ask() == "woke"


def test_a_blocked_pipe_write_is_not_cut_short(old_python):
    job = old_python.start("fragile.py", "pipe_write", stderr=subprocess.PIPE).settle()
    for _ in range(20):
        assert python_frames(only_thread(job))[0][0] == "pipe_write"
    assert job.process.communicate(timeout=PATIENCE)[1] == b"wrote 1048576\n"


def test_epoll_survives_while_children_exit(old_python):
    """The kernel discards an ignored SIGCHLD, unless the thread that it is for is traced. Then the
    signal can interrupt another thread's epoll_wait."""
    job = old_python.start("fragile.py", "epoll_beside_children")
    wait_for(lambda: any(syscall_of(tid)[0] == EPOLL_WAIT for tid in job.tids()),
             "the thread is in epoll_wait")
    for _ in range(100):
        dump(job)
    assert job.ask() == "woke"


def test_timeouts_expire_under_constant_dumping(old_python):
    job = old_python.start("fragile.py", "timeouts")
    results = []

    def dump_fails():
        results.append(run("--no-lines", job.pid, status=None))
        return results[-1].returncode != 0

    wait_for(dump_fails, "the job has ended")
    assert "has exited" in results[-1].stderr
    assert any("py timeouts " in result.stdout for result in results)
    assert job.process.wait() == 0


@pytest.mark.parametrize("stop, stopped, asleep", [
    ("safe", UNSEEN, []),
    ("safe", [], UNSEEN + INTERRUPTED + CUT_SHORT),
    ("all", UNSEEN + INTERRUPTED, []),
    ("none", [], UNSEEN + INTERRUPTED + CUT_SHORT),
])
def test_no_sleeping_call_returns(spawn, build, stop, stopped, asleep):
    job = spawn(build("sleepers.c"), *stopped, *asleep)
    for _ in range(3):
        threads = dump(job.settle(), "--stop", stop)["threads"][1:]
        assert {thread["name"]: thread["read"] for thread in threads} \
            == {**dict.fromkeys(stopped, "stopped"), **dict.fromkeys(asleep, "asleep")}
        assert all("sleeper" in functions(thread) for thread in threads)
    assert job.settle().ask() == "fine"


def test_stop_none_wakes_no_thread(spawn, build):
    job = spawn(build("sleepers.c"), *UNSEEN).settle()
    before = job.statuses()
    assert dump(job, "--stop", "none")["pause_us"] == 0
    assert [status["voluntary_ctxt_switches"] for status in job.statuses()] \
        == [status["voluntary_ctxt_switches"] for status in before]


@pytest.mark.parametrize("stop", ["safe", "all"])
def test_no_signal_is_lost_or_doubled(lifecycle, stop):
    job = lifecycle("signals", IDLE=20)
    for _ in range(100):
        dump(job, "--stop", stop)
    job.assert_advances()


@pytest.mark.parametrize("stop", ["safe", "all", "none"])
def test_a_stopped_target_is_dumped_and_stays_stopped(lifecycle, stop):
    job = lifecycle("crowd", IDLE=3, BUSY=1)
    job.assert_advances()
    os.kill(job.pid, signal.SIGSTOP)
    wait_for(lambda: job.states() == {"T"}, "the job has stopped")
    dumps = []
    for _ in range(2):
        threads = dump(job, "--stop", stop)["threads"]
        assert [thread["state"] for thread in threads] == ["T"] * 5
        # On aarch64, the thread can be in a leaf, whose caller only a stop shows.
        assert "spin" in functions(threads[-1]) or IS_ARM and stop == "none" \
            and functions(threads[-1])[1] == "<unknown caller>"
        wait_for(lambda: job.states() == {"T"}, "the job is stopped again")
        dumps.append(threads)
    assert dumps[0] == dumps[1]
    os.kill(job.pid, signal.SIGCONT)
    job.assert_advances()


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT, signal.SIGTSTP, signal.SIGSTOP],
                         ids=lambda sent: sent.name)
@pytest.mark.not_in_aarch64_guest("with one processor, the test never runs during a hold")
def test_the_target_runs_on_whenever_lwpstack_is_signalled(lifecycle, sent):
    job = lifecycle("signals", IDLE=300)
    chance = random.Random(sent)

    def signal_one_dump():
        hit = False
        with running_dump(job) as process:
            if chance.random() < 0.5:
                time.sleep(chance.uniform(0, 0.03))
            else:
                hit = catch_holding(job, process)
            if process.returncode is None:
                os.killpg(process.pid, sent)
            job.assert_advances()
        return hit

    for _ in range(15):
        wait_for(signal_one_dump, "a signal comes while the target is held")


@pytest.mark.not_in_aarch64_guest("with one processor, the test never runs during a hold")
def test_the_target_runs_on_when_the_tracer_itself_is_killed(lifecycle):
    job = lifecycle("signals", IDLE=300)

    def kill_one_tracer():
        hit = False
        with running_dump(job) as process:
            # The tracer is lwpstack's child, so its PID stays taken while lwpstack is stopped.
            if tracer := catch_holding(job, process):
                process.send_signal(signal.SIGSTOP)
                if status_of(tracer).get("PPid") == str(process.pid):
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(tracer, signal.SIGKILL)
                        hit = True
        job.assert_advances()
        return hit

    for _ in range(15):
        wait_for(kill_one_tracer, "a tracer is killed while it holds the target")


def test_an_event_loop_survives_lwpstack_being_killed(old_python):
    job = old_python.start("fragile.py", "event_loop")
    chance = random.Random(1)
    for _ in range(150):
        with running_dump(job, "--stop", "all"):
            time.sleep(chance.uniform(0, 0.008))

    # On a slow machine, all those kills can come before lwpstack has attached.
    def kill_while_holding():
        with running_dump(job, "--stop", "all") as process:
            return catch_holding(job, process)

    for _ in range(10):
        wait_for(kill_while_holding, "lwpstack is killed while it holds the target")
    assert job.ask() == "woke"


def test_the_target_runs_on_while_the_output_pipe_is_full(lifecycle):
    job = lifecycle("crowd", IDLE=200, BUSY=1)
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    with open(reader, "rb"), open(writer, "wb"), \
            running_dump(job, "--no-group", stdout=writer) as process:
        wait_for(lambda: syscall_of(process.pid)[:2] == [WRITE, 1],
                 "lwpstack is blocked in its write")
        job.assert_advances()
        assert process.poll() is None


@needs_root
def test_a_read_that_blocks_for_ever_does_not_keep_the_target_held(spawn, build):
    job = spawn(build("lifecycle.c", "-g", "-ldl"), "blocked-memory", ready=False)
    if job.read_line() == "unsupported":
        pytest.skip("userfaultfd is not permitted")
    result = run("--timeout", "10ms", job.settle().pid, status=1)
    assert "its memory did not answer" in result.stderr
    wait_for(job.is_free, "no thread is held")
    assert job.ask() == "0"


@pytest.mark.not_in_aarch64_guest("too slow")
def test_a_short_soak(tmp_path):
    with start_job(tmp_path) as job:
        kill_at_random(job, tmp_path, kills=40)
        descriptors = [count for _, count, _ in record_long(job, tmp_path, samples=1000)]
    # A few stay open for each live thread, and the job has had hundreds of threads by now.
    assert min(descriptors[-3:]) < 100
