"""Tests that a program gets EINTR exactly when a signal handler of its own has interrupted a call,
however lwpstack's stops and the signals fall together."""
import errno
import os
import signal
import subprocess

import pytest

from support.jobs import PATIENCE, await_syscall, wait_for
from support.processor import EPOLL_WAIT
from support.product import command, only_thread
from support.tools import tool


@pytest.fixture
def in_epoll(spawn, build):
    """Starts a job that is in epoll_wait for a pipe, which `job.peer` can write to."""
    def started(**settings):
        job = spawn(build("one_call.c"), "epoll", reader, pass_fds=[reader], env=settings)
        job.peer = writer
        job.process.stdin.write(b"\n")
        await_syscall(job.tids()[-1], EPOLL_WAIT)
        return job
    reader, writer = os.pipe()
    yield started
    os.close(reader)
    os.close(writer)


def result_of(job):
    return int(job.read_line().split()[0])


def test_a_call_that_a_stop_interrupts_is_repeated_with_its_own_arguments(in_epoll):
    job = in_epoll()
    for _ in range(3):
        thread = only_thread(job.settle(), "--stop", "all")
        assert thread["read"] == "stopped" and thread["wait"]["kind"] == "epoll"
    os.write(job.peer, b"x")
    assert result_of(job) == 1


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGUSR2], ids=["handled", "ignored"])
def test_only_a_handled_signal_during_the_stop_gives_eintr(in_epoll, number):
    """strace holds the tracer up after each use of ptrace, so the job stays stopped for a while."""
    job = in_epoll()
    slow = [tool("strace"), "-fqq", "-o", os.devnull, "-e", "trace=ptrace",
            "-e", "inject=ptrace:delay_exit=200ms", "-E", "ASAN_OPTIONS=detect_leaks=0"]
    with subprocess.Popen([*slow, *command("--stop", "all", "--timeout", "30s", job.pid)],
                          stdout=subprocess.DEVNULL) as dumping:
        wait_for(lambda: job.states() == {"t"}, "the job is stopped")
        job.process.send_signal(number)
        assert dumping.wait(PATIENCE) == 0
    job.settle()
    os.write(job.peer, b"x")
    if number == signal.SIGUSR1:
        assert job.read_line() == "handled"
    assert result_of(job) == (-errno.EINTR if number == signal.SIGUSR1 else 1)


def test_an_ignored_signal_as_a_handler_returns_leaves_its_eintr_alone(in_epoll, watch):
    job = in_epoll(RAISE_LATE=1)
    watch(job)
    for _ in range(3):
        job.process.send_signal(signal.SIGUSR1)
        assert job.read_line() == "handled" and result_of(job) == -errno.EINTR
        job.process.stdin.write(b"\n")
        await_syscall(job.pid, EPOLL_WAIT)
    job.process.send_signal(signal.SIGWINCH)
    job.settle()
    os.write(job.peer, b"x")
    assert result_of(job) == 1


@pytest.mark.parametrize("stack", [{}, {"ALTERNATE_STACK": 1}], ids=["usual", "alternate"])
def test_a_handler_that_was_running_before_the_watch_keeps_its_eintr(in_epoll, watch, stack):
    job = in_epoll(RAISE_LATE="after a line", **stack)
    job.process.send_signal(signal.SIGUSR1)
    assert job.read_line() == "handled"
    watch(job.settle())
    job.process.stdin.write(b"\n")
    assert result_of(job) == -errno.EINTR
    job.process.stdin.write(b"\n")
    await_syscall(job.pid, EPOLL_WAIT)
    job.process.send_signal(signal.SIGWINCH)
    job.settle()
    os.write(job.peer, b"x")
    assert result_of(job) == 1
