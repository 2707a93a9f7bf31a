"""SIGTERM ends lwpstack while it writes a profile or a stall's dump to a pipe that nobody reads."""
import contextlib
import os
import signal
import subprocess

import pytest

from support.jobs import PATIENCE, syscall_of, wait_for
from support.processor import WRITE
from support.product import command
from support.recordings import folded


@pytest.fixture
def full_pipe():
    reader, writer = os.pipe2(os.O_NONBLOCK)
    with open(reader, "rb"), open(writer, "wb"):
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(writer, bytes(4096))
        os.set_blocking(writer, True)
        yield writer


def end_once_blocked(full_pipe, folder, *arguments):
    """Returns the exit status and the messages."""
    with subprocess.Popen(command(*arguments), stdout=full_pipe, stderr=subprocess.PIPE, text=True,
                          env={**os.environ, "TMPDIR": str(folder)}) as lwpstack:
        try:
            wait_for(lambda: syscall_of(lwpstack.pid)[:2] == [WRITE, 1], "its write blocks")
            lwpstack.send_signal(signal.SIGTERM)
            messages = lwpstack.communicate(timeout=PATIENCE)[1]
        finally:
            lwpstack.kill()
    return lwpstack.returncode, messages


def test_record_keeps_the_samples_of_a_profile_that_it_cannot_write(lifecycle, full_pipe, tmp_path):
    job = lifecycle("crowd", BUSY=1)
    status, messages = end_once_blocked(full_pipe, tmp_path, "record", "-f", "folded", "-d",
                                        "300ms", job.pid)
    [kept] = tmp_path.iterdir()
    assert status == 1 and f"the samples are kept in {kept}\n" in messages
    assert folded(kept)


def test_watch_detaches(lifecycle, full_pipe, tmp_path):
    job = lifecycle("crowd", IDLE=1)
    assert end_once_blocked(full_pipe, tmp_path, "watch", "--stall", "100ms", job.pid)[0] == 1
    wait_for(job.is_free, "no thread is traced")
