"""Tests of what a dump shows of Python besides frames: thread names, the GIL, the garbage
collector and local variables."""
import json
import re
import stat

import pytest

from support.jobs import await_syscall, wait_for
from support.processor import FUTEX, PAUSE, RESTART
from support.product import dump, python_frames, run
from support.pythons import Python, start_gil_contention
from support.recordings import read_lines, recording
from support.tools import find_python


def test_threads_have_pythons_names(any_python):
    job = any_python.start("thread_roles.py", "names")
    expected = json.loads(job.ask())
    threads = dump(job)["threads"]
    assert {str(thread["tid"]): thread["name"] for thread in threads} == expected
    assert [thread["kernel_name"] for thread in threads][0] == job.statuses()[0]["Name"]


def test_a_long_name_of_nuls_is_cut(some_python):
    name = dump(some_python.start("thread_roles.py", "names", "nuls"))["threads"][1]["name"]
    assert name == "\ufffd" * 4096 + "…"


def test_a_recording_has_the_names_and_follows_a_change(some_python, tmp_path):
    job = some_python.start("thread_roles.py", "names")
    names = set(json.loads(job.ask()).values())
    with recording(tmp_path / "job.lwps", job.pid):
        job.ask()
        wait_for(lambda: b"renamed" in (tmp_path / "job.lwps").read_bytes(), "the name is noticed")
    recorded = {line["name"] for line in read_lines(tmp_path / "job.lwps") if "thread" in line}
    assert recorded == names | {"renamed"}


# A thread that waits for the GIL wakes once in each switch interval, by default 5 ms. A dump with
# --stop none, or one tick of a recording, does not mark it if it is awake at that moment.
NEVER_WAKES = {"SWITCH_INTERVAL": 3600}


def await_gil_waiter(job):
    await_syscall(job.pid, PAUSE)
    await_syscall(job.tids()[-1], FUTEX, RESTART)


@pytest.mark.parametrize("stop", ["safe", "none"])
def test_the_gils_holder_and_its_waiter_are_marked(any_python, crossing, stop):
    settings = NEVER_WAKES if stop == "none" else {}
    job = start_gil_contention(any_python, crossing, PYTHON_GIL=1, **settings)
    await_gil_waiter(job)
    assert [thread.get("gil") for thread in dump(job, "--stop", stop)["threads"]] \
        == ["holds", None, "waits"]


def test_text_and_recordings_show_the_gils_holder_and_waiter(some_python, crossing, tmp_path):
    job = start_gil_contention(some_python, crossing, PYTHON_GIL=1, **NEVER_WAKES)

    def has_both(*arguments):
        return re.search(r'(?s)\A(?=.*"MainThread"  holds the GIL, ).*  waits for the GIL',
                         run(*arguments).stdout)

    await_gil_waiter(job)
    assert has_both("--no-lines", job.pid)
    await_gil_waiter(job)
    run("record", "-d", "50ms", "-o", tmp_path / "a.lwps", job.pid)
    assert has_both("report", "--at", 0, tmp_path / "a.lwps")


@pytest.mark.parametrize("version", ["3.13t", "3.14t"])
def test_no_thread_holds_a_gil_that_is_switched_off(spawn, crossing, version):
    job = start_gil_contention(Python(spawn, find_python(version)), crossing, PYTHON_GIL=0)
    threads = dump(job)["threads"]
    assert python_frames(threads[0]) and not any("gil" in thread for thread in threads)


@pytest.mark.parametrize("how", ["asked", "automatic"])
def test_the_thread_that_collects_garbage_is_marked(any_python, how):
    job = any_python.start("thread_roles.py", "collection", how).settle()
    threads = dump(job)["threads"]
    assert python_frames(threads[2])[1][0] == "finalize"
    assert [thread.get("gc") for thread in threads] == [None, None, True]


def test_names_are_qualified_where_the_interpreter_has_that(python):
    job = python.start("frame_kinds.py").settle()
    found = {frame["function"]: frame.get("qualname")
             for thread in dump(job)["threads"] for frame in thread["frames"]
             if frame.get("file", "").endswith("frame_kinds.py")}
    name = "Shape.measured" if python.version >= (3, 11) else None
    assert found["measured"] == name
    assert f"py {name or 'measured'} " in run("--no-lines", job.pid).stdout


def locals_by_function(threads):
    return {frame["function"]: frame.get("locals", {})
            for thread in threads for frame in thread["frames"] if frame["kind"] == "python"}


def test_locals_equal_the_interpreters_reprs(any_python):
    job = any_python.start("values.py").settle()
    expected = json.loads(job.ask())
    found = locals_by_function(dump(job.settle(), "--locals")["threads"])
    assert re.fullmatch("<function at 0x[0-9a-f]+>", found["small"].pop("inner"))
    assert found["small"] == expected["small"]
    assert found["inner"] == expected["inner"]
    assert found["<module>"] == {}

    large = found["large"]
    assert [large["model"], large["count"]] \
        == [f"<{name} at {address:#x}>"
            for name, address in zip(["Model", "Count"], expected["ids"])]
    assert large["text"] == "'" + "x" * 119 + "…'"
    assert large["numbers"] == repr(list(range(33)))[:-1] + ", …]"
    assert re.fullmatch(r"\{0: None, 1: None, .{90,120}…\}", large["table"])
    digits = str(3**5000)
    assert large["long_number"].replace("L", "") \
        == f"{digits[:20]}…{digits[-20:]} ({len(digits)} digits)"
    assert large["huge_number"] == "<negative int of 1000001 bits>"
    assert large["deep"] == "[[[[[…]]]]]"


def test_locals_are_shown_only_when_asked_for_and_kept_private(some_python, tmp_path):
    job = some_python.start("values.py").settle()
    assert "in a cell" not in run("--no-lines", job.pid).stdout + json.dumps(dump(job))
    run("--no-lines", "--locals", "-o", tmp_path / "dump.txt", job.pid)
    assert "\n         captured = 'in a cell'\n" in (tmp_path / "dump.txt").read_text()
    assert stat.S_IMODE((tmp_path / "dump.txt").stat().st_mode) == 0o600


def test_slow_locals_are_left_out_and_the_stack_is_kept(some_python):
    [thread] = dump(some_python.start("slow_locals.py").settle(), "--locals")["threads"]
    found = [frame["locals"] for frame in thread["frames"] if frame.get("function") == "descend"]
    assert len(found) == 3001 and found[0]["table"] in ("{…}", "set([…])")
    assert found[-1] == {"…": "<not read, to keep the pause short>"}


def test_frames_with_different_locals_are_not_folded(some_python):
    text = run("--no-lines", "--locals", some_python.start("sized.py", 0, 30).settle().pid).stdout
    assert re.findall(r"depth = (\d+)", text) == [str(depth) for depth in range(31)]


def test_a_running_thread_has_its_locals_too(some_python):
    main = dump(some_python.start("metered.py", 0).await_spin(), "--locals")["threads"][0]
    assert python_frames(main)[0][0] == "spin"
    assert int(locals_by_function([main])["spin"]["passes"]) >= 0
