"""Tests that the reader of CPython's memory stays sound after one of its reads has timed out."""
import json
import subprocess

import pytest

from support.jobs import PATIENCE, SCENES, await_syscall
from support.processor import CLOCK_NANOSLEEP
from support.privileges import needs_root
from support.product import command, python_frames
from support.tools import system_python


@needs_root
def test_a_dump_ends_soundly_after_a_later_sample_timed_out(spawn):
    """The memory of the failed sample is freed, so a sanitizer sees any later use of it."""
    job = spawn(system_python(), SCENES / "blocked_code.py", ready=False)
    if job.read_line() == "unsupported":
        pytest.skip("userfaultfd is not permitted")
    job.await_spin()
    dump = spawn(*command("-f", "json", "--no-lines", "--timeout", "10ms", "--samples", 30,
                          job.pid), ready=False, stderr=subprocess.PIPE).process
    await_syscall(dump.pid, CLOCK_NANOSLEEP)
    assert job.ask() == "blocked"
    output, messages = dump.communicate(timeout=PATIENCE)
    assert b"did not answer" in messages and b"Sanitizer" not in messages, messages.decode()
    [process] = json.loads(output)["processes"]
    assert [frame[0] for frame in python_frames(process["threads"][0])] \
        == ["spin", "outer", "<module>"]
