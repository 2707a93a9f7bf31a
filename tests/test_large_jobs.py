"""What keeps lwpstack quick and small on a large job must change no stack: reads without a stop,
files that processes share, lines that are read only if shown, and a bounded table of stacks."""
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from support.jobs import SCENES, wait_for, wakeups_of
from support.product import addresses, dump, functions, is_certain, run, whole_dump
from support.recordings import (folded, read_lines, record_ticks, recording, samples_of, stacks_of,
                                ticks_taken)
from support.tools import system_python


@pytest.fixture
def native_calls(build):
    return build("native_calls.c", "-g", "-shared", "-fPIC", "-fno-omit-frame-pointer",
                 "-fno-inline")


def sleeps_of(job):
    """How often each thread has gone to sleep. A stop counts."""
    return {tid: int(count) for tid, (_, count) in wakeups_of([job.pid]).items()}


def stacks_in(process):
    return {thread["tid"]: (functions(thread), addresses(thread)[1:])
            for thread in process["threads"]}


def test_a_large_idle_process_is_read_without_a_stop(some_python):
    job = some_python.start("sized.py", 40, 3).settle()
    before = sleeps_of(job)
    process = dump(job)
    woken = [tid for tid, count in sleeps_of(job).items() if count != before[tid]]
    # With frame pointers, one thread of each of the three stacks is stopped for its registers.
    assert len(woken) <= 3 and all(map(is_certain, process["threads"]))
    assert stacks_in(process) == stacks_in(dump(job, "--stop", "all"))


def test_one_stop_serves_all_sleepers_with_the_same_frames(spawn, native_calls):
    job = spawn(system_python(), SCENES / "frame_pointer_threads.py", native_calls, 100).settle()
    before = sleeps_of(job)
    process = dump(job)
    woken = [tid for tid, count in sleeps_of(job).items() if count != before[tid]]
    nappers = [thread for thread in process["threads"] if "nap" in functions(thread)]
    assert len(nappers) == 100 and all(map(is_certain, nappers)) and 1 <= len(woken) <= 2
    assert stacks_in(process) == stacks_in(dump(job, "--stop", "all"))


def test_a_thread_in_a_long_native_call_is_sampled_without_stops(spawn, tmp_path):
    job = spawn(system_python(), SCENES / "native_pool.py")
    worker, path = job.tids()[1], tmp_path / "job.lwps"
    before = sleeps_of(job)[worker]
    record_ticks(path, 150, job.pid)
    assert sleeps_of(job)[worker] - before < ticks_taken(path) / 4
    hashing = [frames for frames in stacks_of(path) if "libcrypto" in frames[0].get("module", "")]
    assert hashing and all("digest" in functions({"frames": frames}) for frames in hashing)


def test_native_frames_of_one_call_never_join_the_python_frames_of_another(
        some_python, native_calls, tmp_path):
    job = some_python.start("alternating_calls.py", native_calls)
    pairs = set()
    for frames, _ in samples_of(record_ticks(tmp_path / "job.lwps", 800, "-r", 500, job.pid)):
        names = functions({"frames": frames})
        for native in {"native_first", "native_second"} & set(names):
            pairs.add((native, *(name for name in names if name in ("first", "second", "third"))))
    assert pairs == {("native_first", "first"), ("native_second", "second")}


def test_two_files_that_had_one_path_are_not_shared(spawn, build, tmp_path):
    """Neither has a build ID, and they differ only in a name."""
    path, jobs = tmp_path / "libcalls.so", {}
    for name in "nap_a", "nap_b":
        path.unlink(missing_ok=True)
        shutil.copy(build("native_calls.c", "-shared", "-fPIC", "-Wl,--build-id=none",
                          f"-Dnap={name}"), path)
        jobs[name] = spawn(system_python(), "-c", "import ctypes; print('ready', flush=True); "
                           f"ctypes.CDLL('{path}').{name}()")
        wait_for(lambda: str(path) in Path(f"/proc/{jobs[name].pid}/maps").read_text(), "it loads")
    whole = whole_dump(*(job.settle().pid for job in jobs.values()))
    found = {process["pid"]: {"nap_a", "nap_b"} & set(functions(process["threads"][0]))
             for process in whole["processes"]}
    assert found == {job.pid: {name} for name, job in jobs.items()}


@pytest.mark.parametrize("frames", ["mixed", "python", "all"])
def test_text_has_the_frames_and_lines_that_a_json_dump_gives(some_python, tmp_path, frames):
    def frame_lines(text):
        return [line for line in text.splitlines() if re.match(r"  (py|  ) \S", line)]

    job = some_python.start("sized.py", 2, 3).settle()
    run("-o", tmp_path / "dump.json", job.pid)
    view = "--idle", "--frames", frames
    direct = frame_lines(run(*view, job.pid).stdout)
    assert direct and direct == frame_lines(run("report", *view, tmp_path / "dump.json").stdout)


def test_a_recording_stays_right_when_its_table_of_stacks_starts_again(spawn, tmp_path):
    job, path = spawn(system_python(), SCENES / "random_stacks.py"), tmp_path / "job.lwps"

    def has_written_a_frame_again():
        lines = path.read_bytes().split(b"\n")[:-1]
        frames = [json.loads(line) for line in lines if b'"explore"' in line]
        return len({frame["line"] for frame in frames}) < len(frames)

    with recording(path, "-r", 2000, "--frames", "python", job.pid):
        wait_for(has_written_a_frame_again, "the table starts again")
        ticks = ticks_taken(path)
        wait_for(lambda: ticks_taken(path) > ticks + 100, "more ticks follow")
    numbers = [line["stack"] for line in read_lines(path) if "stack" in line]
    assert numbers == list(range(1, len(numbers) + 1))
    callers = {(callee, caller) for stack in folded(path)
               for caller, callee in zip(stack, stack[1:]) if callee in ("left", "right")}
    assert callers == {("left", "descend"), ("right", "descend")}


@pytest.mark.needs_root
@pytest.mark.parametrize("nice, expected", [(0, -10), (3, 3)])
def test_the_sampler_raises_its_priority_on_a_full_machine_unless_one_was_chosen(
        spawn, tmp_path, nice, expected):
    job = spawn(system_python(), SCENES / "native_pool.py", os.cpu_count() + 4)
    path = tmp_path / "job.lwps"
    with recording(path, job.pid, preexec_fn=lambda: os.setpriority(os.PRIO_PROCESS, 0, nice)) \
            as recorder:
        wait_for(lambda: ticks_taken(path) > 20, "ticks are taken")
        assert os.getpriority(os.PRIO_PROCESS, recorder.pid) == expected
    assert os.getpriority(os.PRIO_PROCESS, job.pid) == os.getpriority(os.PRIO_PROCESS, 0)


def slice_of(pid):
    """The length of the process's turns on a processor, in nanoseconds, if the kernel shows it."""
    sched = Path(f"/proc/{pid}/sched")
    found = sched.exists() and re.search(r"^se\.slice *: *(\d+)", sched.read_text(), re.MULTILINE)
    return int(found[1]) if found else None


@pytest.mark.skipif(not slice_of("self"), reason="the kernel does not show the length of a turn")
def test_the_sampler_asks_for_short_turns_beside_short_bursts(spawn, tmp_path):
    job = spawn(system_python(), SCENES / "bursts.py")
    with recording(tmp_path / "job.lwps", "-r", 2000, job.pid) as recorder:
        wait_for(lambda: slice_of(recorder.pid) == 100000, "its turns are short")
