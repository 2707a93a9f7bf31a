"""A stack word that is in no copy is read from the stopped thread, through libunwind-ptrace."""
import json
import re

import pytest

from support.product import addresses, among, is_certain, run
from support.tools import debugger_stack, eu_stack, tool


def dump_under_strace(job, log, *options):
    """Returns the job's only thread, and the TID of each word that was read with ptrace."""
    strace = [tool("strace"), "-f", "-o", log, "-e", "trace=ptrace"]
    result = run("-f", "json", *options, job.pid, prefix=strace,
                 env={"ASAN_OPTIONS": "detect_leaks=0"})
    [thread] = json.loads(result.stdout)["processes"][0]["threads"]
    return thread, [int(tid) for tid in re.findall(r"PTRACE_PEEKDATA, (\d+)", log.read_text())]


def check_stack(job, thread):
    order = ["handler", "<signal handler called>", "signalled", "main", "_start"]
    assert among(thread, order) == order and is_certain(thread)
    assert addresses(thread) == debugger_stack(job.pid)[job.pid]


@pytest.mark.only_on("x86_64")
def test_a_return_address_beyond_the_copy_is_read_with_ptrace(spawn, build, tmp_path):
    job = spawn(build("large_frame.c", "-fomit-frame-pointer")).settle()
    thread, peeks = dump_under_strace(job, tmp_path / "calls")
    assert thread["read"] == "stopped" and set(peeks) == {job.pid}
    check_stack(job, thread)


def test_a_thread_read_asleep_gives_the_same_stack_without_ptrace(spawn, build, tmp_path):
    job = spawn(build("large_frame.c", "-fomit-frame-pointer")).settle()
    thread, peeks = dump_under_strace(job, tmp_path / "calls", "--stop", "none")
    assert thread["read"] == "asleep" and peeks == []
    check_stack(job, thread)


def test_an_ordinary_stack_is_unwound_from_its_copy_alone(spawn, build, tmp_path):
    job = spawn(build("stacks.c", "-fomit-frame-pointer"), "plain").settle()
    thread, peeks = dump_under_strace(job, tmp_path / "calls")
    assert thread["read"] == "stopped" and peeks == []
    assert addresses(thread) == eu_stack(job.pid)[job.pid]
