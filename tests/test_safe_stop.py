"""Tests that the default mode does not disturb the calls of running threads, with and without perf
events, and that it still gets their stacks."""
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.jobs import await_cpu_use, await_syscall, status_of, wait_for
from support.processor import READ, WRITE
from support.privileges import needs_root
from support.product import among, functions, is_certain, python_frames, run, whole_dump
from support.recordings import folded, read_lines, record_ticks, recording, samples_in, ticks_taken
from support.tools import tool

TRANSFERS = ["pipe-writes", "socket-sends", "random-reads", "waking-reads",
             "writes-beside-children", "file-sends"]


@pytest.fixture
def calls(spawn, build):
    """Starts a scene of fragile_calls.c. Keyword arguments become its environment variables."""
    return lambda scene, **settings: spawn(build("fragile_calls.c", "-g"), scene, env=settings)


@pytest.fixture
def no_perf(build):
    """The words before a command that deny it perf events, as Docker does."""
    return [build("forbid_reads.c", "-DCALL=SYS_perf_event_open")]


@pytest.fixture(params=["perf", "no-perf"])
def prefix(request, no_perf):
    return no_perf if request.param == "no-perf" else []


def counts_of(job):
    """The job's rounds of work, and how many of them went wrong."""
    return tuple(map(int, job.ask().split()))


def cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def await_rounds(job, count):
    goal = counts_of(job)[0] + count
    wait_for(lambda: counts_of(job)[0] >= goal, f"the job has made {count} more rounds")


def record_and_dump(job, path, *arguments, prefix=(), dumps=5):
    """Records the job at 1,000 Hz, then dumps it a few times. Returns all messages."""
    await_rounds(job, 20)
    with recording(path, "-r", 1000, *arguments, job.pid, prefix=prefix) as recorder:
        wait_for(lambda: ticks_taken(path) >= 200, "200 ticks are taken")
        await_rounds(job, 20)
    return recorder.messages + "".join(
        run("--no-lines", *arguments, job.pid, prefix=prefix).stderr for _ in range(dumps))


def main_thread(job, *arguments, **options):
    result = run("-f", "json", "--no-lines", *arguments, job.pid, **options)
    return json.loads(result.stdout)["processes"][0]["threads"][0]


@pytest.mark.parametrize("scene", TRANSFERS)
def test_no_transfer_is_cut_short(calls, tmp_path, scene):
    job = calls(scene)
    assert "a stop" not in record_and_dump(job, tmp_path / "a.lwps", dumps=20)
    assert counts_of(job)[1] == 0
    assert samples_in(folded(tmp_path / "a.lwps"), "main") > 0


@pytest.mark.parametrize("words", [[], ["record", "-r", 1000, "-d", "20ms", "-f", "folded"]],
                         ids=["dump", "record"])
def test_a_thread_that_is_between_two_children_is_not_attached_to(calls, words):
    """strace holds the tracer up after it attaches, as a busy machine can. A thread that was
    attached to would meanwhile start its next child, whose SIGCHLD would cut its write short."""
    job = calls("writes-beside-children")
    await_rounds(job, 20)
    slow = [tool("strace"), "-fqq", "--seccomp-bpf", "-o", os.devnull, "-e", "trace=ptrace",
            "-e", "inject=ptrace:delay_exit=30ms", "-E", "ASAN_OPTIONS=detect_leaks=0"]
    for _ in range(40):
        run(*words, "--no-lines", job.pid, prefix=slow)
    assert counts_of(job)[1] == 0


@pytest.mark.parametrize("scene", [
    pytest.param(scene, marks=pytest.mark.not_in_aarch64_guest("one processor may never meet it"))
    if scene in ("waking-reads", "socket-sends") else scene for scene in TRANSFERS])
def test_stop_all_cuts_transfers_short_and_says_so(calls, tmp_path, scene):
    """This also shows that the jobs above would notice a careless stop."""
    job = calls(scene)
    with recording(tmp_path / "a.lwps", "-r", 1000, "--stop", "all", job.pid) as recorder:
        wait_for(lambda: counts_of(job)[1], "a transfer is short")
    assert f"call of thread {job.pid} in process {job.pid}: it moved only" in recorder.messages


@pytest.mark.parametrize("scene", TRANSFERS[:3])
def test_without_perf_events_a_thread_that_transfers_is_left_alone(calls, no_perf, tmp_path, scene):
    job = calls(scene, WORK_US=50)
    await_rounds(job, 200)
    assert record_and_dump(job, tmp_path / "a.lwps", prefix=no_perf).count("a stop") == 0
    assert counts_of(job)[1] == 0


def test_without_perf_events_a_cut_call_is_reported_and_is_the_last(calls, no_perf, tmp_path):
    job, path = calls("sudden-transfer"), tmp_path / "a.lwps"
    with recording(path, "-r", 1000, job.pid, prefix=no_perf) as recorder:
        wait_for(lambda: any(line.get("function") == "compute" for line in read_lines(path)),
                 "the thread is being stopped")
        os.kill(job.pid, signal.SIGUSR1)
        await_rounds(job, 3)
    assert counts_of(job)[1] == recorder.messages.count("a stop interrupted a getrandom call") <= 1


def test_without_perf_events_new_threads_are_no_new_risk(calls, no_perf, tmp_path):
    job = calls("thread-for-each-write")
    messages = record_and_dump(job, tmp_path / "a.lwps", prefix=no_perf, dumps=0)
    assert counts_of(job)[1] <= messages.count("a stop interrupted a write call") <= 1


def test_unbuffered_python_output_is_whole(some_python, spawn, prefix, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    spawn("sh", "-c", f"exec cat {tmp_path / 'fifo'} >/dev/null", ready=False)
    job = some_python.start("fragile_io.py", "writes", tmp_path / "fifo")
    assert "a stop" not in record_and_dump(job, tmp_path / "a.lwps", prefix=prefix, dumps=3)
    assert counts_of(job)[1] == 0
    assert samples_in(folded(tmp_path / "a.lwps"), "writes") > 0


@needs_root
def test_no_call_on_fuse_fails(old_python, slow_fs, prefix, tmp_path):
    mount = slow_fs(0.001)
    job = old_python.start("fragile_io.py", "exists", mount.file)
    record_and_dump(job, tmp_path / "a.lwps", prefix=prefix)
    assert counts_of(job)[1] == mount.interruptions() == 0


@pytest.mark.parametrize("signals", [1, 2, 3])
@pytest.mark.parametrize("scene", ["handles", "blocks", "waits"])
def test_a_job_that_uses_the_signals_gets_none_from_lwpstack(calls, tmp_path, scene, signals):
    """The job uses one, two or all of the three signals with which a thread can be stopped."""
    job = calls(scene, SIGNALS=signals)
    record_and_dump(job, tmp_path / "a.lwps")
    assert counts_of(job)[1] == 0
    assert int(status_of(job.pid)["SigPnd"], 16) & ~(1 << signal.SIGURG - 1) == 0
    assert samples_in(folded(tmp_path / "a.lwps"), "compute") > 0


def test_a_thread_that_defers_all_signals_now_and_then_is_left_alone(calls, tmp_path):
    """The thread can block the signal just as it is sent. It is then spared for 1 s, for 8 s the
    next time, and so on. Without that, a fifth of the ticks would leave it a signal."""
    job = calls("defers-all")
    record_ticks(tmp_path / "a.lwps", 1000, "-r", 1000, job.pid)
    assert counts_of(job)[1] <= 4


def test_no_signal_is_turned_on_a_thread_that_writes(calls, prefix, tmp_path):
    job = calls("signals-beside-a-write")
    await_syscall(job.tids()[1], WRITE)
    record_and_dump(job, tmp_path / "a.lwps", prefix=prefix)
    assert counts_of(job)[1] == 0


def test_a_signal_reaches_a_sleeping_main_thread_during_a_dump(lifecycle):
    """If that thread were stopped, another would take the signal, and Python would not wake."""
    job = lifecycle("crowd", IDLE=3, BUSY=1)
    await_syscall(job.pid, READ)
    sleeps = status_of(job.pid)["voluntary_ctxt_switches"]
    assert main_thread(job)["read"] == "asleep"
    assert status_of(job.pid)["voluntary_ctxt_switches"] == sleeps


def test_a_computing_thread_is_stopped(lifecycle, prefix):
    job = lifecycle("crowd", IDLE=0, BUSY=1)
    await_cpu_use(job.tids()[-1])
    result = run("-f", "json", "--no-lines", job.pid, prefix=prefix)
    thread = json.loads(result.stdout)["processes"][0]["threads"][-1]
    assert thread["read"] == "stopped" and "spin" in functions(thread)


@pytest.mark.not_emulated
@pytest.mark.not_in_aarch64_guest("it needs the speed of a real processor")
def test_a_thread_that_keeps_yielding_has_native_frames(lifecycle):
    """It is nearly always in the kernel, where an ordinary user's perf events cannot see it."""
    job = lifecycle("yielding")
    await_cpu_use(*job.tids()[1:])
    prefix = [tool("setpriv"), "--bounding-set=-perfmon,-sys_admin"] if os.geteuid() == 0 else []
    threads = [thread for _ in range(60)
               for thread in whole_dump(job.pid, prefix=prefix)["processes"][0]["threads"][1:]]
    # A timer finds it in user mode only by chance, so one miss is no failure.
    assert sum("keep_yielding" in functions(thread) for thread in threads) >= 119


def test_a_filter_that_kills_for_perf_events_is_survived(lifecycle, build):
    job = lifecycle("crowd", IDLE=0, BUSY=1)
    killing = build("forbid_reads.c", "-DCALL=SYS_perf_event_open",
                    "-DVERDICT=SECCOMP_RET_KILL_PROCESS")
    assert " spin " in run("--no-lines", job.pid, prefix=[killing]).stdout


@needs_root
def test_a_thread_that_stays_in_the_kernel_gets_a_mixed_stack_without_a_stop(some_python):
    job = some_python.start("fragile_io.py", "long_read")
    await_rounds(job, 1)

    def in_read():
        thread = main_thread(job)
        innermost = thread["frames"][0]
        return thread["read"] == "running" and innermost["kind"] == "native" \
            and "read" in innermost.get("function", "") and thread

    thread = wait_for(in_read, "a dump shows the thread in its read")
    assert is_certain(thread)
    assert [frame[0] for frame in python_frames(thread)] == ["long_read", "<module>"]
    assert "__libc_start_main" in functions(thread)
    assert counts_of(job)[1] == 0


@pytest.mark.parametrize("depth", [0, 250])
def test_stop_none_gets_a_mixed_stack_in_a_long_native_call(python, build, depth):
    """At the greater depth, the stack is larger than a perf sample."""
    job = python.start("fragile_io.py", "long_computation", depth)
    wait_for(lambda: counts_of(job)[0], "the job has its data")
    await_cpu_use(job.pid)
    no_ptrace = build("forbid_reads.c", "-DCALL=SYS_ptrace", "-DVERDICT=SECCOMP_RET_KILL_PROCESS")
    # LeakSanitizer uses ptrace itself.
    prefix = ["env", "ASAN_OPTIONS=detect_leaks=0", no_ptrace]

    def in_zlib():
        thread = main_thread(job, "--stop", "none", prefix=prefix)
        return "deflate" in functions(thread) and thread

    thread = wait_for(in_zlib, "a dump shows the thread in zlib")
    assert thread["read"] == "running" and is_certain(thread)
    assert among(thread, {"deflate", "long_computation", "<module>", "__libc_start_main"}) \
        == ["deflate", *["long_computation"] * (depth + 1), "<module>", "__libc_start_main"]


def test_a_process_that_another_tracer_holds_gets_a_mixed_stack(some_python, spawn):
    job = some_python.start("fragile_io.py", "long_computation")
    wait_for(lambda: counts_of(job)[0], "the job has its data")
    spawn(tool("strace"), "-f", "-o", os.devnull, "-p", job.pid, ready=False,
          stderr=subprocess.DEVNULL)
    wait_for(job.is_traced, "strace has attached")
    wait_for(lambda: among(main_thread(job), {"deflate", "long_computation"})
             == ["deflate", "long_computation"], "a dump shows both kinds of frame")


@pytest.mark.not_emulated
def test_short_bursts_of_work_are_in_a_profile(some_python, tmp_path):
    """Most bursts end before the thread can be stopped. A thread that waits for a processor counts
    as running too, so only the lower bound is checked. The sampler may need a second to notice the
    bursts, and the recording is much longer than that."""
    job, path = some_python.start("bursts.py"), tmp_path / "a.lwps"
    start, cpu_start = time.monotonic(), cpu_seconds(job.pid)
    record_ticks(path, 8000, "-r", 2000, job.pid)
    true_share = (cpu_seconds(job.pid) - cpu_start) / (time.monotonic() - start)
    cpu, wall = folded("--mode", "cpu", path), folded(path)
    assert cpu.total() / wall.total() >= true_share / 3
    assert samples_in(cpu, "burst") > 0
