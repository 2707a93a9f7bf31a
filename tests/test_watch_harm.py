"""Tests that a job behaves the same whether or not `watch` is attached to it."""
import errno
import os
import signal
import subprocess

import pytest

from support.jobs import PATIENCE, await_syscall, status_of, wait_for
from support.processor import READ
from support.privileges import AS_NOBODY, needs_root
from support.product import PROGRAM, dump, functions, run
from support.recordings import folded
from support.tools import tool


@pytest.mark.parametrize("threads, at_once", [(0, 1), (0, 40), (3, 1)])
def test_children_that_exit_do_not_interrupt_epoll(old_python, watch, threads, at_once):
    inner, outer = os.pipe()
    job = old_python.start("signalled.py", "children", threads, env={"GATE": inner},
                           pass_fds=[inner]).settle()
    watch(job)
    for dead in range(at_once, 41, at_once):
        os.write(outer, b"x" * at_once)
        wait_for(lambda: [status_of(child)["State"][0] for child in job.children()].count("Z")
                 == dead, "they have exited")
        wait_for(lambda: job.states() == {"S"}, "it sleeps again")
    assert job.is_traced()
    assert len(job.settle().tids()) == threads + 1 and job.ask() == "woke"
    os.close(inner)
    os.close(outer)


def test_a_signal_with_a_handler_still_interrupts(old_python, watch):
    job = old_python.start("signalled.py", "handled").settle()
    watch(job)
    for ignored in signal.SIGWINCH, signal.SIGPIPE, signal.SIGCONT:
        job.process.send_signal(ignored)
        job.settle()
    assert job.is_traced()
    job.process.send_signal(signal.SIGUSR1)
    assert [job.read_line(), job.read_line()] == ["handled", f"error {errno.EINTR}"]


def await_change(job, option):
    return wait_for(lambda: os.waitid(os.P_PID, job.pid, option | os.WNOHANG), "its parent is told")


def assert_advances(job):
    first = int(job.ask())
    wait_for(lambda: int(job.ask()) > first, "it advances")


@pytest.mark.parametrize("scene", ["signals", "reload", *(
    pytest.param(scene, marks=[pytest.mark.not_emulated,
                               pytest.mark.not_in_aarch64_guest("too slow")])
    for scene in ("churn", "relay"))])
def test_a_busy_job_loses_no_signal(spawn, build, watch, scene):
    """The job reads from a socket. For a pipe, each dump would search the whole machine for the
    other end, and on a busy machine give that up with a warning."""
    plugin = build("plugin.c", "-shared", "-fPIC")
    job = spawn(build("lifecycle.c", "-g", "-ldl"), scene, env={"FIRST": plugin, "SECOND": plugin},
                socket_input=True)
    for sent in signal.SIGTERM, signal.SIGKILL, signal.SIGTERM:
        watcher = watch(job)
        for _ in range(5):
            assert run("--no-lines", job.pid).stderr == ""
            assert_advances(job)
        watcher.process.send_signal(sent)
        assert watcher.process.wait(PATIENCE) == (-sent if sent == signal.SIGKILL else 0)
        job.assert_advances()


def test_a_job_whose_main_thread_has_exited(lifecycle, spawn):
    job = lifecycle("main-exits").settle()
    watcher = spawn(PROGRAM, "watch", job.pid, ready=False)
    wait_for(lambda: job.statuses()[1]["TracerPid"] != "0", "it is watched")
    job.process.send_signal(signal.SIGSEGV)
    assert watcher.read_line().startswith(f"Process {job.pid} ")
    assert job.process.wait(PATIENCE) == -signal.SIGSEGV


def test_job_control(lifecycle, watch):
    job = lifecycle("crowd", BUSY=1)
    watcher = watch(job)
    for _ in range(3):
        job.process.send_signal(signal.SIGSTOP)
        assert await_change(job, os.WSTOPPED).si_status == signal.SIGSTOP
        assert dump(job)["threads"] and wait_for(lambda: job.states() == {"t"}, "it stays stopped")
        job.process.send_signal(signal.SIGCONT)
        await_change(job, os.WCONTINUED)
        assert_advances(job)
    job.process.send_signal(signal.SIGSTOP)
    await_change(job, os.WSTOPPED)
    watcher.process.terminate()
    assert watcher.process.wait(PATIENCE) == 0
    wait_for(lambda: job.states() == {"T"}, "it is still stopped")
    watch(job)
    job.process.send_signal(signal.SIGCONT)
    assert job.ask()


def test_a_command_is_suspended_and_resumed_with_its_group(spawn, build):
    watcher = spawn(PROGRAM, "watch", "--", build("lifecycle.c", "-g", "-ldl"), "crowd")
    pid = watcher.child_named("lifecycle")
    os.killpg(watcher.pid, signal.SIGSTOP)
    wait_for(lambda: status_of(pid)["State"][0] == "t", "it stops")
    os.kill(pid, signal.SIGCONT)
    wait_for(lambda: watcher.states() == {"T"}, "lwpstack stops")
    assert watcher.ask()
    os.killpg(watcher.pid, signal.SIGCONT)
    watcher.process.terminate()
    assert watcher.process.wait(PATIENCE) == -signal.SIGTERM and not status_of(pid)


def test_the_shell_sees_a_command_stop_only_if_it_does(screen):
    def launch(script):
        screen.run(f"clear; {PROGRAM} watch -- sh -c '{script}; read line; echo got $line'")

    launch("kill -TSTP $$")
    screen.expect("Stopped")
    screen.run("fg").run("first").expect("^got first")
    launch('trap "" TSTP; echo deaf')
    screen.expect("^deaf")
    screen.press("C-z").run("second").expect("got second")
    launch("echo plain")
    screen.expect("^plain")
    screen.press("C-z").expect("Stopped")
    screen.run("fg").run("third").expect("^got third")


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("sent", [signal.SIGXCPU, signal.SIGALRM, signal.SIGRTMIN + 1])
def test_a_signal_that_the_command_handles_does_not_end_lwpstack(spawn, send, sent):
    watcher = spawn(PROGRAM, "watch", "--", "sh", "-c",
                    f"trap 'exit 9' {int(sent)}; echo ready; read line")
    await_syscall(watcher.child_named("sh"), READ)
    send(watcher.pid, sent)
    assert watcher.process.wait(PATIENCE) == 9


@pytest.mark.parametrize("victim", ["lwpstack", "its watcher"])
def test_the_job_runs_on_if_lwpstack_is_killed(lifecycle, watch, victim):
    job = lifecycle("signals")
    watcher = watch(job, "--stall", "100ms")
    os.kill(watcher.pid if victim == "lwpstack" else int(status_of(job.pid)["TracerPid"]),
            signal.SIGKILL)
    assert watcher.process.wait(PATIENCE) == (-signal.SIGKILL if victim == "lwpstack" else 1)
    job.assert_advances()


def test_a_watched_job_is_dumped_and_recorded_in_full(some_python, faults, watch, tmp_path):
    job = some_python.start("stalls.py", "spin", faults).await_spin()
    watch(job)
    tracer = status_of(job.pid)["TracerPid"]
    assert functions(dump(job)["threads"][0]).count("spin") == 2
    assert run("record", "-d", "200ms", "-o", tmp_path / "job.lwps", job.pid).stderr == ""
    assert any(stack.count("spin") == 2 for stack in folded(tmp_path / "job.lwps"))
    assert status_of(job.pid)["TracerPid"] == tracer
    wait_for(lambda: job.states() == {"R"}, "it runs on")


@needs_root
def test_a_watcher_stops_no_thread_for_another_user(spawn, watch, run_limited):
    job = spawn("setpriv", *AS_NOBODY, "sh", "-c", "echo ready; read line").settle()
    watch(job)
    result = run_limited(AS_NOBODY, "--stop", "all", job.pid)
    assert result.returncode == 0 and "so it was read as with --stop none" in result.stderr


def test_a_watch_that_fails_leaves_no_thread_traced(spawn, lifecycle):
    """strace holds the last thread, so the others are seized first. The second job keeps the
    watcher alive."""
    job, other = lifecycle("crowd", IDLE=3).settle(), lifecycle("crowd")
    *free, taken = job.tids()
    spawn(tool("strace"), "-o", os.devnull, "-p", taken, ready=False, stderr=subprocess.DEVNULL)
    wait_for(lambda: status_of(job.pid, taken)["TracerPid"] != "0", "strace has attached")
    watcher = spawn(PROGRAM, "watch", job.pid, other.pid, ready=False, stderr=subprocess.PIPE)
    assert b"is traced by strace" in watcher.process.stderr.readline()
    wait_for(other.is_traced, "the other job is watched")
    wait_for(lambda: {status_of(job.pid, tid)["TracerPid"] for tid in free} == {"0"},
             "the threads are released")
    assert job.ask() and other.is_traced()
