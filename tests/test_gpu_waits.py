"""Tests of waits for the GPU, on a library that has the symbols of CUDA and NCCL and no GPU."""
import pytest

from support.jobs import SCENES, await_cpu_use, await_syscall
from support.processor import FUTEX, SLEEP_CALLS
from support.product import dump, only_finding, run
from support.tools import system_python

CALLS = {"cudaStreamSynchronize": await_cpu_use,
         "cuCtxSynchronize": lambda tid: await_syscall(tid, FUTEX),
         "ncclGroupEnd": lambda tid: await_syscall(tid, *SLEEP_CALLS)}


@pytest.fixture
def library(build):
    return build("gpu_stand_in.c", "-shared", "-fPIC")


@pytest.mark.parametrize("function", CALLS)
def test_a_thread_that_spins_or_sleeps_waits_for_the_gpu(some_python, library, function):
    job = some_python.start("gpu.py", library, function, env={"RANK": 0})
    CALLS[function](job.pid)
    main, proxy = dump(job, "--samples", 2, "-i", "1ms")["threads"]
    assert main["call"] == {"kind": "gpu", "name": function, "gpu": True}
    assert main["counters"] == [{"function": "train", "name": "step", "value": 5}]
    assert "call" not in proxy and proxy["activity"] == "idle"
    assert run("--no-lines", job.pid).stdout.count(f" waits for the GPU in {function}") == 2


def test_top_says_so(spawn, screen, library):
    job = spawn(system_python(), SCENES / "gpu.py", library, "cudaStreamSynchronize")
    screen.resize(160, 30)
    screen.start(job.pid).expect(r" R .* the GPU ")
    screen.expect("waits for the GPU in cudaStream")


def test_ranks_that_wait_for_the_gpu_are_held_up_by_one_that_is_elsewhere(spawn, library):
    jobs = [spawn(system_python(), SCENES / "gpu.py", library, function,
                  env={"RANK": rank, "WORLD_SIZE": 3})
            for rank, function in enumerate(["ncclGroupEnd", "load_batch", "cuCtxSynchronize"])]
    for job, calls in zip(jobs, [SLEEP_CALLS, SLEEP_CALLS, [FUTEX]]):
        await_syscall(job.pid, *calls)
    finding, _ = only_finding(*(job.pid for job in jobs))
    assert finding["inferred"] and finding["text"].startswith(
        "ranks 0,2 are waiting for the GPU; rank 1 is in load_batch (gpu.py:")
