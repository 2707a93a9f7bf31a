"""Tests that the system calls of a watched job end as they would without `watch`, when the job gets
signals that it ignores."""
import array
import contextlib
import errno
import os
import pty
import select
import signal
import socket
import struct
import time
import tty

import pytest

from support.jobs import PATIENCE, await_syscall, status_of, wait_for
from support.processor import PIDFD_GETFD, STAT
from support.privileges import needs_root
from support.product import PROGRAM, dump, functions

# These are as in programs/one_call.c.
SIZE, TIMEOUT_MS = 1 << 20, 300
DATA = array.array("I", range(SIZE // 4)).tobytes()
IGNORED = [signal.SIGCHLD, signal.SIGWINCH, signal.SIGUSR2, signal.SIGCONT]


def tcp_pair():
    """Two connected sockets whose buffers are much smaller than SIZE."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        client = socket.socket()
        for end in server, client:
            for option in socket.SO_SNDBUF, socket.SO_RCVBUF:
                end.setsockopt(socket.SOL_SOCKET, option, 1 << 16)
        client.connect(server.getsockname())
        return server.accept()[0].detach(), client.detach()


def terminal_pair():
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    return ours, theirs


CHANNELS = {"pipe": os.pipe, "tcp": tcp_pair, "terminal": terminal_pair,
            "unix": lambda: [end.detach() for end in socket.socketpair()]}


def set_option(fd, option, value):
    with socket.socket(fileno=os.dup(fd)) as copy:
        copy.setsockopt(socket.SOL_SOCKET, option, value)


@pytest.fixture
def caller(spawn, build):
    """Starts one_call.c. If a channel is named, the job gets one end of it, and `job.peer` is the
    other. With `timeout_option`, the job's socket has that timeout."""
    def started(call, channel=None, path=None, timeout_option=None):
        if not channel:
            return spawn(build("one_call.c"), call, *filter(None, [path]))
        ours, theirs = CHANNELS[channel]()
        if timeout_option:
            set_option(theirs, timeout_option, struct.pack("ll", 0, TIMEOUT_MS * 1000))
        job = spawn(build("one_call.c"), call, theirs, pass_fds=[theirs])
        os.close(theirs)
        job.peer = peers.enter_context(open(ours, "rb" if channel == "pipe" else "r+b", 0))
        return job
    with contextlib.ExitStack() as peers:
        yield started


def after_waking(job, action):
    """Does something that wakes the sleeping job, and waits until it sleeps again."""
    def sleeps():
        status = status_of(job.pid)
        return status["State"][0] == "S" and status["voluntary_ctxt_switches"]

    before = wait_for(sleeps, "it sleeps")
    action()
    wait_for(lambda: sleeps() not in (False, before), "it sleeps again")


def enter_call(job):
    after_waking(job, lambda: job.process.stdin.write(b"\n"))
    return job.settle()


def interrupt(job, number=signal.SIGCHLD):
    after_waking(job, lambda: job.process.send_signal(number))


def result_of(job):
    return int(job.read_line().split()[0])


def read_up_to(job, size):
    """Reads from the job's channel until there are `size` bytes, or the job's call has returned and
    nothing more is there."""
    data = b""
    while len(data) < size:
        ready = select.select([job.peer, job.process.stdout], [], [], PATIENCE)[0]
        if job.peer not in ready:
            break
        data += job.peer.read(size - len(data))
    return data


def read_exactly(job, size):
    data = b""
    while len(data) < size:
        assert select.select([job.peer], [], [], PATIENCE)[0], "the data does not come"
        data += job.peer.read(size - len(data))
    return data


def messages_of(watcher):
    watcher.process.terminate()
    assert watcher.process.wait(PATIENCE) == 0
    return watcher.process.stderr.read().decode()


def call_amid_signals(job, numbers, pause=0.002):
    """Has the job make its call, and sends it the signals in turn until that returns. Returns the
    call's result and duration."""
    job.process.stdin.write(b"\n")
    deadline = time.monotonic() + PATIENCE
    while True:
        for number in numbers:
            job.process.send_signal(number)
            if select.select([job.process.stdout], [], [], pause)[0]:
                return tuple(map(int, job.read_line().split()))
        assert time.monotonic() < deadline, "the call never returns"


@pytest.mark.parametrize("call, channel", [
    ("write", "pipe"), ("writev", "pipe"), ("write", "terminal"), ("send", "tcp"),
    ("sendmsg", "unix"), ("sendfile", "tcp")])
def test_a_blocked_write_is_finished(caller, watch, call, channel):
    job = caller(call, channel)
    watcher = watch(job)
    enter_call(job)
    data = b""
    for number in IGNORED:
        interrupt(job, number)
        data += read_up_to(job, SIZE // 8)
    data += read_up_to(job, SIZE - len(data))
    assert result_of(job) == SIZE
    assert data + read_exactly(job, SIZE - len(data)) == DATA
    assert messages_of(watcher) == ""


@pytest.mark.parametrize("call, channel", [("recv", "tcp"), ("recvmsg", "unix")])
def test_a_receive_that_waits_for_all_gets_all(caller, watch, call, channel):
    job = caller(call, channel)
    watch(job)
    enter_call(job)
    step = SIZE // len(IGNORED)
    for index, number in enumerate(IGNORED):
        interrupt(job, number)
        assert not select.select([job.process.stdout], [], [], 0)[0]
        job.peer.write(DATA[index * step:][:step])
    assert result_of(job) == SIZE


def test_a_read_that_is_short_anyway_does_not_wait_for_more(caller, watch):
    job = caller("read", "unix")
    watch(job)
    interrupt(enter_call(job))
    with stopped_watcher(job):
        job.process.send_signal(signal.SIGCHLD)
        job.peer.write(b"abc")
    assert result_of(job) == 3


@pytest.mark.parametrize("call, path", [("read", "/dev/urandom"), ("getrandom", None)])
def test_random_bytes_come_in_full(caller, watch, call, path):
    job = caller(call, path=path)
    watch(job)

    def stops():
        return int(status_of(job.pid)["voluntary_ctxt_switches"])

    goal = stops() + 200
    while stops() < goal:
        assert call_amid_signals(job, IGNORED, 0.0005)[0] == SIZE


@needs_root
@pytest.mark.parametrize("call, result", [("stat", 0), ("read", SIZE), ("write", SIZE)])
def test_a_file_call_ends_well_though_signals_come_faster_than_answers(caller, watch, slow_fs, call,
                                                                       result):
    files = slow_fs(0.02)
    job = caller(call, path=files.file)
    watcher = watch(job)
    while files.interruptions() < 3:
        assert call_amid_signals(job, IGNORED[:3])[0] == result
    assert messages_of(watcher) == ""


@pytest.mark.parametrize("call, channel, option, result", [
    ("timed-epoll", None, None, 0), ("sigtimedwait", None, None, -errno.EAGAIN),
    ("recv", "tcp", socket.SO_RCVTIMEO, -errno.EAGAIN)])
def test_a_timeout_expires_amid_signals(caller, watch, call, channel, option, result):
    """The signals go on until the call returns, so it never would if each restarted the timeout."""
    job = caller(call, channel, timeout_option=option)
    watch(job)

    def is_on_time():
        got, duration = call_amid_signals(job, IGNORED)
        assert got == result and duration >= TIMEOUT_MS
        return duration <= 2 * TIMEOUT_MS
    wait_for(is_on_time, "the machine is quiet enough for one call to end on time")


def test_a_write_that_times_out_returns_its_count(caller, watch):
    job = caller("send", "unix", timeout_option=socket.SO_SNDTIMEO)
    watch(job)
    count, duration = call_amid_signals(job, IGNORED)
    assert duration >= TIMEOUT_MS and read_up_to(job, count) == DATA[:count]
    assert not select.select([job.peer], [], [], 0)[0]


def test_a_socket_timeout_that_cannot_be_read_expires_too(caller, spawn, build):
    job = caller("recv", "tcp", timeout_option=socket.SO_RCVTIMEO)
    spawn(build("forbid_reads.c", f"-DCALL={PIDFD_GETFD}"), PROGRAM, "watch", job.pid, ready=False)
    wait_for(job.is_traced, "it is watched")
    result, duration = call_amid_signals(job, [signal.SIGCHLD])
    assert result == -errno.EAGAIN and duration >= TIMEOUT_MS


@contextlib.contextmanager
def stopped_watcher(job):
    """Keeps the watcher stopped, so that all that happens meanwhile reaches it at one time."""
    watcher = int(status_of(job.pid)["TracerPid"])
    os.kill(watcher, signal.SIGSTOP)
    wait_for(lambda: status_of(watcher)["State"][0] == "T", "the watcher stops")
    try:
        yield watcher
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(watcher, signal.SIGCONT)


def send_while_stopped(job, first, second):
    job.process.send_signal(first)
    wait_for(lambda: job.states() == {"t"}, "it stops for the first signal")
    job.process.send_signal(second)


@pytest.mark.parametrize("repairing", [False, True])
@pytest.mark.parametrize("signals", [(signal.SIGCHLD, signal.SIGUSR1),
                                     (signal.SIGUSR1, signal.SIGCHLD)])
@pytest.mark.parametrize("call, channel", [("epoll", "unix"), ("write", "pipe")])
def test_a_handled_signal_at_the_same_time_interrupts(caller, watch, call, channel, signals,
                                                      repairing):
    job = caller(call, channel)
    watch(job)
    enter_call(job)
    data = b""
    if repairing:
        interrupt(job)
    if repairing and call == "write":
        data = read_exactly(job, SIZE // 4)
    with stopped_watcher(job.settle()):
        send_while_stopped(job, *signals)
    assert job.read_line() == "handled"
    result = result_of(job)
    if call == "epoll":
        assert result == -errno.EINTR
    else:
        assert data + read_exactly(job, result - len(data)) == DATA[:result] != DATA
        assert not select.select([job.peer], [], [], 0)[0]


@needs_root
def test_a_thread_that_is_woken_by_a_signal_that_another_takes(spawn, build, watch, slow_fs):
    """The second signal wakes the thread, as the main thread is stopped. The thread waits for the
    file server before it looks for the signal, and by then the main thread has taken that."""
    files = slow_fs(0.3)
    job = spawn(build("one_call.c"), "stat", files.file, env={"IN_THREAD": 1})
    watcher = watch(job)
    _, tid = job.tids()
    files.server.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, files.server.pid, os.WSTOPPED)
    job.process.stdin.write(b"\n")
    await_syscall(tid, STAT)
    with stopped_watcher(job.settle()):
        job.process.send_signal(signal.SIGCHLD)
        wait_for(lambda: job.states() == {"t", "S"}, "the main thread stops")
        job.process.send_signal(signal.SIGWINCH)
        wait_for(lambda: job.states() == {"t", "D"}, "the other thread is woken")
    wait_for(lambda: job.states() == {"S", "D"} and not int(status_of(job.pid)["ShdPnd"], 16),
             "the main thread has taken both signals")
    files.server.process.send_signal(signal.SIGCONT)
    assert result_of(job) == 0 and files.interruptions() == 1
    assert f"process {job.pid} gets signals that it ignores in such quick succession" \
        in messages_of(watcher)


def test_a_handler_with_sa_restart_does_not_interrupt_a_read(caller, watch):
    job = caller("read", "unix")
    watch(job)
    with stopped_watcher(enter_call(job)):
        send_while_stopped(job, signal.SIGCHLD, signal.SIGTERM)
    assert job.read_line() == "handled"
    job.peer.write(b"abc")
    assert result_of(job) == 3


@pytest.mark.parametrize("how", ["alone", "watched", "repairing"])
def test_job_control_interrupts_epoll_as_it_does_without_watch(caller, watch, how):
    job = caller("epoll")
    if how != "alone":
        watch(job)
    enter_call(job)
    if how == "repairing":
        interrupt(job)
    job.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, job.pid, os.WSTOPPED)
    job.process.send_signal(signal.SIGCONT)
    assert result_of(job) == -errno.EINTR


def test_a_send_whose_peer_closes_returns_its_count_without_sigpipe(caller, watch):
    job = caller("send", "unix")
    watch(job)
    interrupt(enter_call(job))
    with socket.socket(fileno=os.dup(job.peer.fileno())) as peer:
        peer.shutdown(socket.SHUT_RD)
    job.peer.close()
    assert 0 < result_of(job) < SIZE


def test_a_reset_is_not_taken_for_the_end_of_the_data(caller, watch):
    job = caller("recv", "tcp")
    watch(job)
    after_waking(enter_call(job), lambda: job.peer.write(DATA[:100]))
    interrupt(job)
    set_option(job.peer.fileno(), socket.SO_LINGER, struct.pack("ii", 1, 0))
    job.peer.close()
    assert result_of(job) == -errno.ECONNRESET


def test_a_transfer_that_cannot_be_finished_is_reported(caller, watch):
    job = caller("recvmsg-control", "unix")
    watcher = watch(job)
    after_waking(enter_call(job), lambda: job.peer.write(DATA[:100]))
    job.process.send_signal(signal.SIGCHLD)
    assert result_of(job) == 100
    assert f"a call of recvmsg in process {job.pid}, which returned a short count" \
        in messages_of(watcher)


@needs_root
def test_a_close_that_fails_is_reported(caller, watch, slow_fs):
    job = caller("close", path=slow_fs(0.02).file)
    watcher = watch(job)
    wait_for(lambda: call_amid_signals(job, [signal.SIGCHLD])[0] == -errno.EINTR, "close fails")
    assert f"a call of close in process {job.pid}, which failed with EINTR" \
        in messages_of(watcher)


def test_a_dump_that_stops_all_threads_leaves_a_write_whole(caller, watch):
    job = caller("writev", "pipe")
    watch(job)
    enter_call(job)
    data = b""
    for _ in range(2):
        [thread] = dump(job, "--stop", "all")["threads"]
        assert "main" in functions(thread)
        data += read_up_to(job, SIZE // 4)
    assert data + read_up_to(job, SIZE - len(data)) == DATA and result_of(job) == SIZE


@pytest.fixture
def unfinished_write(caller, watch):
    """A job whose write the watcher is finishing, lwpstack, and the watcher's PID."""
    job = caller("write", "pipe")
    watcher = watch(job)
    interrupt(enter_call(job))
    return job, watcher, int(status_of(job.pid)["TracerPid"])


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGKILL])
def test_the_watcher_outlives_lwpstack_to_finish_a_write(unfinished_write, sent):
    job, lwpstack, watcher = unfinished_write
    lwpstack.process.send_signal(sent)
    assert lwpstack.process.wait(PATIENCE) == (-sent if sent == signal.SIGKILL else 0)
    assert sent == signal.SIGKILL or f"`kill {watcher}`" in lwpstack.process.stderr.read().decode()
    assert read_up_to(job, SIZE) == DATA and result_of(job) == SIZE
    wait_for(lambda: status_of(watcher).get("State", "Z")[0] == "Z", "the watcher exits")


def test_a_watcher_that_is_told_to_leave_gives_the_true_count(unfinished_write):
    job, lwpstack, watcher = unfinished_write
    data = read_exactly(job, SIZE // 4)
    messages_of(lwpstack)

    def has_left():
        with contextlib.suppress(ProcessLookupError):
            os.kill(watcher, signal.SIGTERM)
        return job.is_free()
    wait_for(has_left, "the watcher leaves")
    count = result_of(job)
    assert data + read_exactly(job, count - len(data)) == DATA[:count] != DATA
    assert not select.select([job.peer], [], [], 0)[0]


def test_a_watcher_killed_during_a_write_is_reported(unfinished_write):
    job, lwpstack, watcher = unfinished_write
    os.kill(watcher, signal.SIGKILL)
    assert lwpstack.process.wait(PATIENCE) == 1
    assert f"finishing a system call of process {job.pid}" \
        in lwpstack.process.stderr.read().decode()


def test_a_watcher_killed_during_a_repeated_wait_does_no_harm(caller, watch):
    job = caller("epoll", "unix")
    lwpstack = watch(job)
    interrupt(enter_call(job))
    os.kill(int(status_of(job.pid)["TracerPid"]), signal.SIGKILL)
    assert lwpstack.process.wait(PATIENCE) == 1
    assert b"system call" not in lwpstack.process.stderr.read()
    job.peer.write(b"x")
    assert result_of(job) == 1
