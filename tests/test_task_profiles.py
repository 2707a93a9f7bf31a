"""Tests how `record --tasks` and `top` attribute time to tasks and to what blocks their loop."""
import json
import re

import pytest

from support.jobs import SCENES, TESTS
from support.product import python_frames, run
from support.recordings import folded, names_in, read_lines, record_ticks, samples_in
from support.tools import find_python

CLIENTS = 3  # as in the scene


@pytest.fixture
def blocked_loop(spawn):
    return lambda kind: spawn(find_python("web"), SCENES / "blocked_loop.py", kind)


@pytest.mark.parametrize("kind", ["asyncio", "uvloop", "gevent"])
def test_a_recording_has_what_tasks_await_and_what_blocks_the_loop(blocked_loop, tmp_path, kind):
    path = record_ticks(tmp_path / "job.lwps", 150, "--tasks", blocked_loop(kind).pid)
    counts = folded(path)
    slots = sum(counts.values()) - samples_in(counts, "[suspended tasks]")
    blocked = samples_in(counts, "legacy_lookup")
    awaiting = sum(count for stack, count in counts.items() if "db_query" in "".join(stack))
    # At every moment, each client is in one of the two functions.
    assert awaiting + blocked == pytest.approx(CLIENTS * slots, rel=0.25) and blocked > slots / 3
    summary = run("report", path).stdout
    share = re.search(r"blocked the event loop.*\n.*\n +([\d.]+)% +[\d.]+%  legacy_lookup", summary)
    assert float(share[1]) == pytest.approx(100 * blocked / slots, abs=5)
    assert re.search(r"tasks were suspended.*\n.*\n.*  db_query \(blocked_loop.py:\d+\) › "
                     r"(asyncio|gevent).sleep\n", summary)
    # The tasks do not count as threads. On a busy machine, a remark on missed ticks follows.
    assert re.search(r", 1 thread[;\n]", summary)


def test_a_recording_has_no_tasks_unless_they_are_asked_for(blocked_loop, tmp_path):
    path = record_ticks(tmp_path / "job.lwps", 50, blocked_loop("asyncio").pid)
    assert "[suspended tasks]" not in names_in(folded(path))
    assert not any("task_kind" in line for line in read_lines(path))
    assert re.search(r"blocked the event loop.*\n.*\n.*legacy_lookup", run("report", path).stdout)


def test_a_saved_recording_of_tasks():
    """The file has three tasks in fetch for 10 slots, and then two, and one in save, for 20."""
    path = TESTS / "data" / "recording-1-tasks.lwps"
    counts = folded(path)
    assert (samples_in(counts, "fetch"), samples_in(counts, "save")) == (70, 20)
    assert samples_in(folded("--mode", "cpu", path), "[suspended tasks]") == 0
    [process] = json.loads(run("report", "--at", "150ms", "-f", "json", path).stdout)["processes"]
    assert [python_frames(task)[0][0] for task in process["tasks"]] == ["fetch", "fetch", "save"]
    events = json.loads(run("report", "-f", "trace", path).stdout)["traceEvents"]
    assert len({event["tid"] for event in events}) == 3


def test_top_shows_the_tasks_and_what_blocks_the_loop(blocked_loop, screen):
    screen.resize(120, 40)
    screen.start(blocked_loop("asyncio").pid)
    screen.expect(r"legacy_lookup \(blocked_loop.py:\d+\) has blocked the event loop for \d+% of")
    screen.expect(r"Tasks [34]")
    screen.press("Tab", "/", "db_query", "Enter").expect(r"[1-9]\d\.\d .* py db_query ")
