"""A tracer that runs out of time inside malloc never leaves lwpstack with a damaged heap."""
import os

import pytest

from support.product import run

DAMAGE = "the heap is used after a malloc was cut short"
FOR_EVER = 3_600_000


@pytest.fixture
def stalling(build):
    """The environment in which one malloc of a tracer takes the given milliseconds."""
    return lambda milliseconds, **settings: {
        **os.environ, "LD_PRELOAD": str(build("slow_malloc.c", "-shared", "-fPIC", "-ldl")),
        "ASAN_OPTIONS": "verify_asan_link_order=0", "STALL_MS": str(milliseconds), **settings}


def test_a_tracer_that_holds_no_thread_may_finish_its_malloc(stalling, tmp_path):
    # The tracer of --match has two seconds for each process.
    result = run("record", "--match", "^no such command$", "-o", tmp_path / "job.lwps",
                 env=stalling(2300), status=1)
    assert "stalled" in result.stderr and DAMAGE not in result.stderr
    assert "no process" in result.stderr


@pytest.mark.parametrize("subcommand", ["dump", "record"])
def test_threads_are_released_although_a_malloc_never_returns(lifecycle, stalling, tmp_path,
                                                              subcommand):
    job = lifecycle("crowd", IDLE=100, BUSY=1)
    output = tmp_path / "output"
    result = run(subcommand, "--stop", "all", "--timeout", "100ms", "-o", output, job.pid,
                 env=stalling(FOR_EVER, STALL_HOLDING="1"), status=1)
    assert "stalled" in result.stderr and DAMAGE not in result.stderr
    assert "the tracer did not finish within 2.1 s" in result.stderr
    job.assert_advances()
    if subcommand == "record":
        assert f"the samples are kept in {output}\n" in result.stderr
        assert "has no end" in run("report", output, status=1).stderr
