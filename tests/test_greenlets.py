"""Tests the stacks of greenlets, suspended and running, against what greenlet itself says."""
import json
import re

import pytest

from support.crashes import gcore
from support.greenlets import python_with_greenlet
from support.jobs import SCENES
from support.processor import by_processor
from support.product import among, dump, functions, is_certain, python_frames, run, whole_dump
from support.pythons import ROWS, chosen
from support.tools import find_python

# No release of greenlet supports the free-threaded 3.13.
VERSIONS = [version for version in ROWS if version != "3.13t"]


def stacks_by_name(process):
    return sorted([task["name"], python_frames(task)] for task in process["tasks"])


@pytest.mark.parametrize("version", by_processor(chosen(VERSIONS), ["3.11", "3.13"]))
def test_greenlets_equal_gr_frame(spawn, public_folder, version):
    job = python_with_greenlet(version, spawn, public_folder).start("greenlets.py").settle()
    # From 3.12, asking for gr_frame changes how a greenlet's frames are linked.
    before = dump(job)
    expected = sorted(json.loads(job.ask()))
    after = dump(job.settle(), "--tasks")
    assert stacks_by_name(before) == stacks_by_name(after) == expected and len(expected) == 5
    assert not any("truncated" in task for task in before["tasks"])

    running = before["threads"][0]
    assert is_certain(running)
    assert [(frame["function"], "parent_greenlet" in frame) for frame in running["frames"]
            if frame["kind"] == "python"] == [
        ("leaf", False), ("body", False), ("launch", True), ("outer", True), ("<module>", True)]
    assert among(running, ["main", "_start", "Py_Main", "Py_RunMain"]) == []
    assert not any("parent_greenlet" in frame for frame in before["threads"][1]["frames"])


@pytest.mark.parametrize("version", ["web-2.7", "web"])
def test_greenlets_in_a_core(spawn, tmp_path, version):
    job = spawn(find_python(version), SCENES / "greenlets.py").settle()
    [process] = whole_dump("--core", gcore(job.pid, tmp_path))["processes"]
    assert stacks_by_name(process) == sorted(json.loads(job.ask()))
    assert functions(process["threads"][0])[-3:] == ["launch", "outer", "<module>"]


@pytest.mark.parametrize("version", ["web-2.7", "web"])
def test_an_idle_hub_has_a_whole_stack(spawn, version):
    job = spawn(find_python(version), SCENES / "gevent_waits.py").settle()
    hub = dump(job)["threads"][0]
    assert is_certain(hub) and hub["activity"] == "idle"
    assert [frame[0] for frame in python_frames(hub)] == ["run", "<module>"]
    assert re.search(r"gevent/hub.py:\d+\n(.*\n){1,2} +\[a greenlet begins here.*\n  py <module>",
                     run("--no-lines", job.pid).stdout)


def test_an_unknown_layout_gets_a_message(spawn):
    job = spawn(find_python("web"), SCENES / "greenlets.py", "9.0.0").settle()
    result = run("--no-lines", "-f", "json", job.pid)
    assert "does not know the layout of greenlet 9.0.0" in result.stderr
    [process] = json.loads(result.stdout)["processes"]
    assert "tasks" not in process
    assert "parents' frames could not be read" in process["threads"][0]["truncated"]["python"]


def test_the_search_touches_no_memory_that_is_not_in_use(spawn):
    job = spawn(find_python("web"), "-c", "import gevent, mmap\n"
                "spare = mmap.mmap(-1, 8 << 30, mmap.MAP_PRIVATE | mmap.MAP_ANON | 0x4000)\n"
                "gevent.spawn(print, 'ready', flush=True); gevent.sleep(3600)").settle()
    before = job.statuses()[0]["VmPTE"]
    assert [task["name"] for task in dump(job)["tasks"]] == ["main"]
    assert int(job.statuses()[0]["VmPTE"].split()[0]) < int(before.split()[0]) + 1024


def test_pages_that_the_kernel_moves_are_not_taken_for_swapped(spawn):
    job = spawn(find_python("web"), SCENES / "moving_pages.py")
    for _ in range(50):
        result = run("--no-lines", job.pid)
        if job.statuses()[0]["VmSwap"].split()[0] == "0":
            assert "swapped" not in result.stderr
