"""A signal ends each subcommand while the server of one of the target's libraries does not answer.
"""
import contextlib
import os
import signal
import subprocess
import termios
import time
from pathlib import Path

import pytest

from support.jobs import PATIENCE, children_of, wait_for, wakeups_of
from support.privileges import needs_root
from support.product import command
from support.recordings import folded, names_in, stacks_of
from support.terminals import Terminal
from support.tools import output_of, tool

pytestmark = needs_root
# The promise is one second. The rest is for a loaded machine.
QUIT_SECONDS = 3
# With this, no timeout can end lwpstack before the signal does.
NO_TIMEOUT = "--timeout", "1h"
# The library is padded, so that the job's own reads leave its end out of the page cache.
PADDING = 4 << 20


class Server:
    """hung_fs.c, serving one library in a mount namespace of its own."""

    def __init__(self, spawn, build, folder):
        source, mount_point = folder / "source", folder / "mount"
        source.mkdir()
        mount_point.mkdir()
        (folder / "padding").write_bytes(bytes(PADDING))
        output_of("objcopy", "--add-section", f".padding={folder / 'padding'}",
                  build("vendor.c", "-shared", "-fPIC"), source / "vendor.so")
        self.job = spawn(tool("unshare"), "--mount", build("hung_fs.c"), source, mount_point,
                         ready=False)
        if self.job.read_line() != "ready":
            pytest.skip("FUSE cannot be mounted")
        self.source = source
        self.root = f"/proc/{self.job.pid}/root"
        self.mount_point = mount_point
        self.client = [tool("nsenter"), "--mount", "--target", self.job.pid,
                       build("loads_late.c", "-g", "-ldl"), mount_point / "vendor.so"]

    def ignore(self, requests):
        self.job.process.stdin.write(f"{requests}\n".encode())
        assert self.job.read_line() == "understood"

    def await_ignored(self):
        assert self.job.read_line() == "ignored"


@pytest.fixture
def server(spawn, build, tmp_path):
    """The server ends before the other processes, which cannot die while they wait for it."""
    started = Server(spawn, build, tmp_path)
    with started.job:
        yield started


@pytest.fixture
def start(spawn):
    """Starts lwpstack with both of its outputs going to pipes."""
    return lambda *arguments: spawn(*command(*arguments), ready=False, stderr=subprocess.PIPE)


def load(job):
    assert job.ask() == "loaded"
    return job


def hang_meanwhile(pid, job, server, requests):
    """Suspends lwpstack while the job loads the library, so that only lwpstack's requests hang."""
    def is_tracer(child):
        # Unlike lwpstack's other children, a tracer has no exit signal (field 38).
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            fields = Path(f"/proc/{child}/stat").read_text().rsplit(")", 1)[1].split()
            return fields[0] != "Z" and fields[38 - 3] == "0"

    def is_suspended():
        return {state for state, _ in wakeups_of([pid]).values()} == {"T"} \
            and not any(map(is_tracer, children_of(pid)))

    os.kill(pid, signal.SIGSTOP)
    wait_for(is_suspended, "lwpstack and its tracer stand still")
    load(job)
    server.ignore(requests)
    os.kill(pid, signal.SIGCONT)
    server.await_ignored()


def await_samples(pattern, folder):
    def is_recorded():
        return any(frame.get("function") == "before_loading" for path in folder.glob(pattern)
                   for stack in stacks_of(path) for frame in stack)

    wait_for(is_recorded, "the job is in the recording")


@contextlib.contextmanager
def quitting_in_time():
    start = time.monotonic()
    yield
    assert time.monotonic() - start < QUIT_SECONDS


def end(lwpstack, sent):
    """Signals lwpstack, and returns its status and messages once both of its pipes have closed."""
    # communicate() closes standard input, and a launched job would exit if that were the last copy.
    with open(os.dup(lwpstack.process.stdin.fileno()), "wb"), quitting_in_time():
        os.kill(lwpstack.pid, sent)
        messages = lwpstack.process.communicate(timeout=PATIENCE)[1].decode()
    assert "Sanitizer" not in messages
    return lwpstack.process.returncode, messages


@pytest.mark.parametrize("requests, sent", [
    ("everything", signal.SIGINT), ("open", signal.SIGTERM), ("read", signal.SIGINT),
    ("flush", signal.SIGTERM)])
def test_a_dump_dies_of_the_signal(spawn, server, start, requests, sent):
    job = load(spawn(*server.client))
    server.ignore(requests)
    lwpstack = start(*NO_TIMEOUT, job.pid)
    server.await_ignored()
    assert end(lwpstack, sent) == (-sent, "")
    job.assert_advances()


def test_reading_a_core_dies_of_the_signal(server, start):
    (server.source / "core").write_bytes(bytes(4096))
    server.ignore("open")
    lwpstack = start("--core", f"{server.root}{server.mount_point}/core")
    server.await_ignored()
    assert end(lwpstack, signal.SIGINT) == (-signal.SIGINT, "")


def test_report_dies_of_the_signal(server, start):
    server.ignore("everything")
    lwpstack = start("report", f"{server.root}{server.mount_point}/job.lwps")
    server.await_ignored()
    assert end(lwpstack, signal.SIGTERM) == (-signal.SIGTERM, "")


def test_record_still_makes_its_profile_if_the_wait_can_be_ended(spawn, server, start, tmp_path):
    job = spawn(*server.client)
    lwpstack = start("record", *NO_TIMEOUT, "-o", tmp_path / "job.folded", job.pid)
    await_samples("*.lwps.gz", tmp_path)
    hang_meanwhile(lwpstack.pid, job, server, "everything")
    status, messages = end(lwpstack, signal.SIGINT)
    assert status == 0, messages
    assert "before_loading" in (tmp_path / "job.folded").read_text()
    job.assert_advances()


@pytest.mark.parametrize("requests, name", [("open", "job.lwps"), ("read", "job.svg")])
def test_record_otherwise_names_its_samples(spawn, server, start, tmp_path, requests, name):
    job = spawn(*server.client)
    lwpstack = start("record", *NO_TIMEOUT, "-o", tmp_path / name, job.pid)
    await_samples("job.*lwps*", tmp_path)
    hang_meanwhile(lwpstack.pid, job, server, requests)
    status, messages = end(lwpstack, signal.SIGTERM)
    wait_for(lambda: len(list(tmp_path.glob("job.*"))) == 1, "no temporary output is left")
    [kept] = tmp_path.glob("job.*")
    assert status == 1 and f"the samples are kept in {kept}\n" in messages
    assert "before_loading" in names_in(folded(kept, status=1))
    job.assert_advances()


@pytest.mark.parametrize("subcommand", [["record"], ["watch", "--stall", "100ms"]],
                         ids=lambda words: words[0])
def test_a_launched_command_gets_the_signal_and_sets_the_status(server, start, tmp_path,
                                                                subcommand):
    lwpstack = start(*subcommand, *NO_TIMEOUT, "-o", tmp_path / "output", "--", *server.client)
    assert lwpstack.read_line() == "ready"
    hang_meanwhile(lwpstack.pid, lwpstack, server, "open")
    assert end(lwpstack, signal.SIGTERM)[0] == -signal.SIGTERM


@pytest.mark.parametrize("requests, status", [("everything", 0), ("open", 1)])
def test_watch_detaches(spawn, server, start, requests, status):
    job = spawn(*server.client)
    lwpstack = start("watch", "--stall", "100ms", *NO_TIMEOUT, job.pid)
    wait_for(job.is_traced, "it is watched")
    hang_meanwhile(lwpstack.pid, job, server, requests)
    assert end(lwpstack, signal.SIGINT)[0] == status
    job.assert_advances()


@pytest.mark.parametrize("requests", ["everything", "open"])
def test_top_restores_the_terminal(spawn, server, requests):
    job = spawn(*server.client)
    with Terminal("top", *NO_TIMEOUT, job.pid) as terminal, server.job:
        terminal.expect("before_loading|spin_until_line")
        assert not termios.tcgetattr(terminal.screen)[3] & termios.ECHO
        hang_meanwhile(terminal.process.pid, job, server, requests)
        with quitting_in_time():
            terminal.type(b"\x03")
            wait_for(lambda: not terminal.read() and terminal.process.poll() is not None, "it ends")
        assert terminal.process.returncode == 0, terminal.text
        terminal.expect("\033\\[\\?1049l")
        assert termios.tcgetattr(terminal.screen)[3] & termios.ECHO
    job.assert_advances()


def test_a_thread_is_released_although_its_library_never_opens(spawn, server, start, tmp_path):
    job = spawn(*server.client, "altstack")
    lwpstack = start("record", "--stop", "all", "--timeout", "100ms", "-o", tmp_path / "job.lwps",
                     job.pid)
    await_samples("job.lwps", tmp_path)
    hang_meanwhile(lwpstack.pid, job, server, "open")
    job.assert_advances()
    messages = lwpstack.process.communicate(timeout=PATIENCE)[1].decode()
    assert lwpstack.process.returncode == 1 and "a file server may be down" in messages
    assert "before_loading" in names_in(folded(tmp_path / "job.lwps", status=1))
