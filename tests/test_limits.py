"""Tests of each limit that the manual states, with lwpstack's memory and CPU time capped."""
import gzip
import json
import struct
import subprocess

import pytest

from support.crashes import gcore
from support.fuzzing import PT_NOTE, SEGMENT
from support.synthetic_recordings import training_job
from support.product import PROGRAM, python_frames, run
from support.tools import find_python, output_of, system_python, tool


def capped(*arguments, mib=1024, **options):
    """Runs lwpstack with its CPU time and address space capped. ASan reserves terabytes of address
    space, so a sanitized build gets only the cap on time."""
    memory = [] if is_sanitized() else [f"--as={mib << 20}"]
    return run(*arguments, prefix=[tool("prlimit"), "--cpu=30", *memory], **options)


def is_sanitized():
    return "asan" in output_of("readelf", "-d", PROGRAM)


def threads_of(job, *arguments):
    whole = json.loads(capped("-f", "json", "--no-lines", *arguments, job.pid).stdout)
    return whole["processes"][0]["threads"]


def test_thousands_of_threads_are_within_the_limit(lifecycle):
    job = lifecycle("crowd", IDLE=3000).settle()
    assert "\n3000 threads " in capped("--no-lines", job.pid).stdout


@pytest.mark.parametrize("count, status", [(50000, 0), (50001, 1)])
def test_the_limit_on_threads(lifecycle, tmp_path, count, status):
    """Few machines allow so many threads, so the test repeats one thread's note in a core."""
    core = bytearray(gcore(lifecycle("crowd").settle().pid, tmp_path).read_bytes())
    kind, _, offset, _, _, size, _, _ = SEGMENT.unpack_from(core, 64)
    assert kind == PT_NOTE
    notes = core[offset:offset + size]
    start = notes.index(struct.pack("III", 5, 336, 1) + b"CORE")
    notes += b"".join(notes[start:start + 52] + struct.pack("I", 5000000 + tid)
                      + notes[start + 56:start + 356] for tid in range(count - 1))
    core += bytes(-len(core) % 8)
    SEGMENT.pack_into(core, 64, kind, 0, len(core), 0, 0, len(notes), 0, 1)
    (tmp_path / "gcore").write_bytes(core + notes)
    # Each thread's stack is copied, and the kernel adds up to 8 KiB to that stack at random.
    result = capped("--no-lines", "--core", tmp_path / "gcore", status=status, mib=1536)
    assert "it has 50001 threads, and the limit is 50000" in result.stderr if status \
        else "50000 threads" in result.stdout


def test_a_python_stack_that_is_too_deep_is_cut(spawn):
    job = spawn(system_python(), "-uc", """if True:
        import os, sys
        def descend(depth):
            descend(depth - 1) if depth else (print("ready"), os.read(0, 1))
        sys.setrecursionlimit(2000000)
        descend(1100000)""").settle()
    text = capped("--no-lines", "--timeout", "20s", job.pid).stdout
    assert "1,000,000" in text and len(text) < 2000


def test_a_native_stack_that_is_too_deep_is_cut(spawn, build):
    job = spawn(tool("prlimit"), "--stack=64000000", build("lifecycle.c", "-g", "-ldl"),
                "deep-stack").settle()
    text = capped("--no-lines", "--timeout", "20s", job.pid).stdout
    assert "more than 1,000,000 frames" in text and len(text) < 2000


def test_long_strings_and_deep_values_are_cut(spawn):
    job = spawn(system_python(), "-uc", """if True:
        import os, threading
        def wait(text, nest):
            print("ready"), os.read(0, 1)
        nest = []
        for _ in range(100000):
            nest = [nest]
        threading.current_thread().name = "t" * 10**7
        wait.__code__ = wait.__code__.replace(co_name="n" * 10**7, co_filename="f" * 10**7)
        wait("x" * 10**8, nest)""").settle()
    [thread] = threads_of(job, "--locals")
    assert python_frames(thread)[0][:2] == ["n" * 4096 + "…", "f" * 4096 + "…"]
    assert thread["name"] == "t" * 4096 + "…"
    [values] = [frame["locals"] for frame in thread["frames"] if "locals" in frame]
    assert values["nest"] == "[[[[[…]]]]]" and "…" in values["text"] and len(values["text"]) < 200


def test_a_chain_of_coroutines_that_is_too_long_is_cut(spawn):
    job = spawn(find_python("3.11"), "-uc", """if True:
        import asyncio, sys, threading
        async def descend(depth):
            await (descend(depth - 1) if depth else asyncio.sleep(3600, print("ready")))
        sys.setrecursionlimit(20000)
        threading.stack_size(64 << 20)
        threading.Thread(target=asyncio.run, args=(descend(11000),)).start()""").settle()
    assert "longer than 10,000" in capped("--no-lines", "--tasks", job.pid).stdout


@pytest.mark.parametrize("packing", ["zlib-gabi", "zlib-gnu"])
def test_debug_information_that_unpacks_too_far_gives_no_lines(spawn, build, tmp_path, packing):
    def frame_with(size):
        with open(tmp_path / "zeros", "wb") as zeros:
            zeros.truncate(size)
        output_of("objcopy", f"--add-section=.debug_addr={tmp_path}/zeros", build("stacks.c", "-g"),
                  tmp_path / "plain")
        output_of("objcopy", f"--compress-debug-sections={packing}", tmp_path / "plain",
                  tmp_path / str(size))
        job = spawn(tmp_path / str(size), "plain").settle()
        whole = json.loads(capped("-f", "json", job.pid, mib=100).stdout)
        return whole["processes"][0]["threads"][0]["frames"][1]

    assert "line" in frame_with(1000)
    assert {"function", "line"} & set(frame_with(100 << 20)) == {"function"}


def test_a_perf_map_of_millions_of_lines_keeps_its_newest(spawn, build, tmp_path, request):
    job = spawn(build("loader.c", "-ldl")).settle()
    address = int(threads_of(job)[0]["frames"][2]["address"], 16)
    path = tmp_path.joinpath(f"/tmp/perf-{job.pid}.map")
    request.addfinalizer(path.unlink)
    path.write_text("1 1 a\n" * 5000000 + f"{address - 6:x} 7 newest\n")
    assert "newest" in capped("--no-lines", job.pid, mib=300).stdout


def test_a_recordings_line_that_is_too_long_is_skipped(tmp_path):
    first, *rest = training_job().save(tmp_path / "whole.lwps").read_bytes().splitlines(True)
    (tmp_path / "long.lwps.gz").write_bytes(
        gzip.compress(first) + gzip.compress(b"x" * (1 << 20)) * 200
        + gzip.compress(b"".join([b"\n", *rest])))
    result = capped("report", "-f", "folded", tmp_path / "long.lwps.gz", mib=128, status=1)
    assert "line 2" in result.stderr and "too long" in result.stderr
    assert result.stdout == run("report", "-f", "folded", tmp_path / "whole.lwps").stdout


def test_json_that_nests_too_deep_is_refused(tmp_path):
    (tmp_path / "deep.json").write_text('{"schema": 1, "processes": ' + "[" * 10**6)
    assert "maximum parsing depth" in capped("report", tmp_path / "deep.json", status=1).stderr
    whole = training_job().save(tmp_path / "deep.lwps").read_text()
    (tmp_path / "deep.lwps").write_text(whole.replace("\n", '\n{"tick": ' + "[" * 10**6 + "\n", 1))
    assert "line 2" in capped("report", tmp_path / "deep.lwps", status=1).stderr


def test_running_out_of_memory_is_reported(tmp_path):
    (tmp_path / "large.json.gz").write_bytes(
        gzip.compress(b'{"schema": 1, "processes": [') + gzip.compress(b"[]," * (1 << 20)) * 100)
    cap = [] if is_sanitized() else [tool("prlimit"), f"--as={100 << 20}"]
    env = {"ASAN_OPTIONS": "allocator_may_return_null=1:soft_rss_limit_mb=200"}
    result = subprocess.run([*cap, PROGRAM, "report", tmp_path / "large.json.gz"], env=env,
                            capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.endswith("lwpstack: out of memory\n")
