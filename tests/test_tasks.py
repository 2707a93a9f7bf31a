"""Tests the stacks of the tasks of asyncio and trio, and how a dump lists tasks."""
import json
import os
import re
import shutil

import pytest

from support.crashes import gcore
from support.jobs import SCENES, TESTS, children_of, wait_for
from support.privileges import needs_root
from support.product import dump, python_frames, run, whole_dump
from support.pythons import FIRST_RELEASES, ROWS, Python, chosen, home_of
from support.tools import find_python, output_of
from support.verdicts import HANGS, await_quiet


@pytest.mark.parametrize("version", chosen([*ROWS[ROWS.index("3.7"):], *FIRST_RELEASES]))
def test_tasks_equal_asyncios_own(spawn, version):
    job = Python(spawn, find_python(version)).start("tasks.py").settle()
    expected = json.loads(job.ask())
    assert len(expected) == 8
    tasks = dump(job, "--tasks", "--locals")["tasks"]
    assert sorted(([task.get("name"), python_frames(task)] for task in tasks), key=str) \
        == sorted(expected, key=str)
    assert not any("truncated" in task for task in tasks)
    assert sorted(frame["locals"]["number"] for task in tasks for frame in task["frames"]
                  if frame["function"] == "shard") == list("12345")
    assert re.search(r"\n5 tasks.*\n  awaited by .*\n  py (Queue\.)?get .*\n  py fetch ",
                     run("--no-lines", "--tasks", job.pid).stdout)


@pytest.mark.parametrize("version", ["3.8", "3.14"])
def test_the_tasks_of_a_busy_loop_come_with_a_warning(spawn, version):
    job = Python(spawn, find_python(version)).start("busy_loop.py")
    result = run("--no-lines", "--tasks", "-f", "json", job.pid)
    assert re.search("it ran while its tasks were read", result.stderr)
    tasks = json.loads(result.stdout)["processes"][0]["tasks"]
    [stuck] = [task for task in tasks if task.get("name") == "Task-2"]
    assert python_frames(stuck)[0][0] == "stuck"
    assert stuck["truncated"] == {"python": "what it awaits, of the type Odd, cannot be followed"}


@needs_root
def test_tasks_that_cannot_be_listed_are_not_said_to_be_none(spawn, run_limited, tmp_path):
    [module] = home_of("3.14").glob("lib/python3.14/lib-dynload/_asyncio.*")
    copy = shutil.copy(module, tmp_path)
    job = Python(spawn, find_python("3.14"), {"PYTHONPATH": tmp_path}).start("tasks.py").settle()
    os.unlink(copy)
    result = run_limited(["--bounding-set=-sys_admin,-checkpoint_restore"], "--no-lines", "--tasks",
                         job.pid)
    assert "tasks cannot be listed" in result.stderr and "No task" not in result.stdout


def test_asking_for_tasks_says_if_there_are_none(some_python):
    job = some_python.start("sized.py", 0, 1)
    result = run("--no-lines", "--tasks", job.pid)
    assert result.stdout.endswith("No task or greenlet is suspended.\n") and not result.stderr
    assert dump(job, "--tasks")["tasks"] == [] and "tasks" not in dump(job)


@pytest.mark.parametrize("version", ["3.4", "3.5", "3.6"])
def test_tasks_made_of_generators_equal_asyncios_own(spawn, version):
    job = spawn(find_python(version), SCENES / "generator_tasks.py").settle()
    tasks = dump(job)["tasks"]
    assert sorted(map(python_frames, tasks)) == sorted(json.loads(job.ask()))
    assert sorted(task["wait"]["kind"] for task in tasks) == ["python-queue"] * 3 + ["sleep"]
    assert {task["loop_tid"] for task in tasks} == {job.tids()[1]}


@pytest.mark.parametrize("version", chosen(["web", "web-3.8", "web-3.14", "web-3.14t"]))
def test_tasks_equal_trios_own(spawn, version):
    job = spawn(find_python(version), SCENES / "trio_waits.py").settle()
    job.read_line()
    expected = json.loads(job.read_line())
    found = {task["name"]: python_frames(task) for task in dump(job)["tasks"]}
    assert {name: found[name] for name in expected} == expected and len(expected) == 9


@pytest.mark.parametrize("version", chosen(["3.14", "3.14t", "3.15"]))
def test_who_awaits_whom_agrees_with_asyncio_ps(spawn, version):
    job = spawn(find_python(version), SCENES / "asyncio_waits.py").settle()
    rows = output_of(find_python(version), "-m", "asyncio", "ps", job.pid).splitlines()[2:]
    expected = {(words[2], words[-2]) for words in map(str.split, rows) if words[-1] != "0x0"}
    tasks = dump(job)["tasks"]
    found = {(owner["name"], task["name"]) for task in tasks if task["wait"]["kind"] == "await"
             for owner in [task["wait"].get("owner", {}), *task["wait"].get("other_owners", [])]
             if "task" in owner}
    assert found == expected and len(found) == 7
    assert {task["name"] for task in tasks} == {row.split()[2] for row in rows}


def test_a_plain_dump_leaves_out_the_idle_tasks_of_libraries(spawn, tmp_path):
    job = spawn(find_python("web"), SCENES / "trio_waits.py").settle()
    run("--no-lines", "-o", tmp_path / "saved.json", job.pid)
    for arguments in ["--no-lines", job.pid], ["report", tmp_path / "saved.json"]:
        plain, whole = run(*arguments).stdout, run(*arguments, "--tasks").stdout
        assert '"on_lock"' in plain and '"<init>"' not in plain and '"<init>"' in whole
        assert "--tasks also lists the 2 idle tasks of libraries" in plain
        assert re.search(r'"member".*  sleep for 1 h\n  awaited by task on_nursery', whole)


@pytest.mark.parametrize("kind", ["asyncio", "gevent"])
@pytest.mark.not_in_aarch64_guest("too slow")
def test_a_plain_dump_says_where_it_stopped_counting(spawn, kind):
    job = spawn(find_python("web"), SCENES / "many_tasks.py", kind, 12000).settle()
    plain = run("--no-lines", job.pid)
    assert "stopped counting its tasks at 10000; --tasks reads them all" in plain.stderr
    assert re.search(r"1 thread, over \d+ (tasks|greenlets)", plain.stdout)
    whole = run("--no-lines", "--tasks", job.pid)
    assert re.search("1 thread, 12001 (tasks|greenlets)", whole.stdout) and not whole.stderr
    assert len(whole.stdout.splitlines()) < 80


@pytest.mark.parametrize("name, version", [("lock_order", "3.12"), ("gevent_lock_order", "web")])
def test_a_core_shows_a_deadlock_of_tasks(start, tmp_path, name, version):
    job = start(HANGS / "tasks" / f"{name}.py", version)
    await_quiet(job, 0)
    [live] = whole_dump(job.pid)["findings"]
    [found] = whole_dump("--core", gcore(job.pid, tmp_path))["findings"]
    assert found["text"].splitlines()[:3] == live["text"].splitlines()[:3]


def test_a_forked_worker_does_not_have_its_parents_tasks(start):
    job = start(HANGS / "tasks" / "healthy_process_pool.py", "3.12")
    [worker] = children_of(job.pid)
    wait_for(lambda: "crunch" in run("--no-lines", worker).stdout, "the worker has its task")
    whole = whole_dump(worker)
    assert "tasks" not in whole["processes"][0] and "loop" not in whole["summary"][0]["text"]


def test_a_stalled_deadlock_of_tasks_is_dumped(start, watch, tmp_path):
    watch(start(HANGS / "tasks" / "lock_order.py", "3.12"), "--stall", "500ms")
    wait_for((tmp_path / "dump.json").exists, "the stall is dumped")
    findings = json.loads((tmp_path / "dump.json").read_text())["findings"]
    assert [finding["kind"] for finding in findings] == ["stall", "deadlock"]


def test_the_tasks_of_an_old_dump_are_all_shown():
    path = TESTS / "data" / "dump-schema-1-tasks.json"
    [saved] = json.loads(path.read_text())["processes"]
    [read] = json.loads(run("report", "-f", "json", path).stdout)["processes"]
    assert [[task["name"], python_frames(task)] for task in read["tasks"]] \
        == [[task["name"], python_frames(task)] for task in saved["tasks"]] != []
    text = run("report", "--no-group", path).stdout
    assert all(f'Task "{task["name"]}"' in text for task in saved["tasks"])
