"""Tests of `report` reading and merging saved JSON dumps."""
import copy
import gzip
import json
import re

import pytest

from support.hangs import await_scene
from support.jobs import SCENES, TESTS
from support.product import only_finding, run
from support.synthetic_dumps import python_frame, rank_dump, save
from support.tools import system_python

# The parts of a text dump that can differ between two dumps of one hung job.
CHANGES_WITH_TIME = (r"paused \S+|Memory .*|, for at least \d+ s"
                     r"|it has been so for at least \d+ s; | *it has been so for at least \d+ s\n")


def merged(*paths):
    return json.loads(run("report", "-f", "json", *paths).stdout)


def includes(whole, part):
    """Whether every value in `part` is at the same place in `whole`."""
    if isinstance(part, dict):
        return all(key in whole and includes(whole[key], part[key]) for key in part)
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(includes, whole, part))
    return whole == part


@pytest.mark.parametrize("path", sorted((TESTS / "data").glob("dump-*.json")), ids=lambda p: p.name)
def test_a_dump_of_any_release_is_read_without_loss(path):
    """A finding's text is for people, and is made anew."""
    saved = json.loads(path.read_text())
    for finding in saved["findings"]:
        del finding["text"]
    assert includes(merged(path), saved)


def test_a_saved_dump_reads_as_the_live_one(spawn, tmp_path):
    job = spawn(system_python(), SCENES / "hangs.py", "locks").settle()
    options = "--locals", "--details", "--samples", 2, "-i", "1ms"
    run(*options, "-o", tmp_path / "a.json", job.pid)
    assert merged(tmp_path / "a.json") == json.loads((tmp_path / "a.json").read_text())
    for name in "text", "tree":
        saved, live = (re.sub(CHANGES_WITH_TIME, "", run(*words, "-f", name).stdout)
                       for words in (["report", tmp_path / "a.json"], [*options, job.pid]))
        assert saved == live and "Deadlock" in saved


def test_ranks_of_many_hosts_with_one_pid(tmp_path):
    paths = save(tmp_path, (rank_dump(rank, odd=rank in (2, 70)) for rank in range(100)))
    text = run("report", *paths).stdout
    assert text == run("report", *reversed(paths)).stdout
    assert text.startswith(
        "Job 100  python train.py  (100 processes, 400 threads)\n\n"
        "Odd one out (inferred): ranks 0-1,3-69,71-99 are in Allreduce; "
        "ranks 2,70 are in load_batch (train.py:41)\n")
    assert "\n100 processes  python train.py  (ranks 0-99; 400 threads)\n" in text
    assert re.findall(r"^\d+ threads of [^\"]*", text, re.MULTILINE) == [
        "2 threads of ranks 2,70 ", "98 threads of ranks 0-1,3-69,71-99 ",
        "300 threads of ranks 0-99 "]
    assert "inside this call]\n     PMPI_Allreduce " in text and "progress_" not in text
    assert "progress_1" in run("report", "--no-group", *paths).stdout
    assert merged(*paths)["findings"][0]["threads"] == [
        {"host": f"node{rank}", "pid": 100, "tid": 100} for rank in (2, 70)]


@pytest.mark.parametrize("unread, findings", [([0], 1), ([3], 1), ([0, 1, 3], 0)])
def test_a_rank_without_native_frames_is_judged_by_the_others_at_its_line(tmp_path, unread,
                                                                          findings):
    dumps = [rank_dump(rank, odd=rank == 2) for rank in range(4)]
    for rank in unread:
        thread = dumps[rank]["processes"][0]["threads"][0]
        thread.update(read="running", frames=thread["frames"][2:],
                      truncated={"native": "the thread was running, and was not stopped"})
    whole = merged(*save(tmp_path, dumps))
    assert [finding["text"].splitlines()[0] for finding in whole["findings"]] \
        == ["ranks 0-1,3 are in Allreduce; rank 2 is in load_batch (train.py:41)"] * findings


def test_the_tree_counts_threads_and_ranks_on_its_branches(tmp_path):
    paths = save(tmp_path, (rank_dump(rank, rank == 1, threads=3, depth=1) for rank in range(3)))
    assert run("report", "-f", "tree", *paths).stdout.split("\n\n")[-1] == """\
9 threads of ranks 0-2
├─ 3 threads of ranks 0-2
│  py layer_0  /srv/train.py:100
│  ├─ 1 thread of rank 1  MainThread (100) sleeping
│  │  py train  /srv/train.py:29
│  │  py load_batch  /srv/train.py:41
│  └─ 2 threads of ranks 0,2
│     py train  /srv/train.py:30
│        PMPI_Allreduce  libmpi.so
└─ 6 threads of ranks 0-2
      pool_0_0  libpool.so
"""


def graph_dump(host, edges, **changes):
    """A dump of threads that wait for mutexes. `edges` maps each TID to that of the mutex's
    owner."""
    return {"schema": 1, "processes": [{"host": host, "pid": 1, "threads": [
        {"tid": tid, "state": "S", "frames": [python_frame("work", 1)],
         "wait": {"kind": "mutex", "timed": False, "confirmed": True, **changes,
                  "owner": {"host": host, "pid": 1, "tid": owner}}}
        for tid, owner in edges.items()]}]}


@pytest.mark.parametrize("dumps, cycles", [
    ([graph_dump("a", {1: 2, 2: 3, 3: 1, 4: 1, 5: 6, 6: 5, 7: 8})], [[1, 2, 3], [5, 6]]),
    ([graph_dump("a", {1: 2}), graph_dump("b", {2: 1})], []),
    ([graph_dump("a", {1: 2}), graph_dump("a", {2: 1})], []),
    ([graph_dump("a", {1: 2, 2: 1}), graph_dump("b", {1: 2, 2: 1})], [[1, 2, 1, 2]]),
    ([graph_dump("a", {1: 2, 2: 1}, confirmed=False)], []),
    ([graph_dump("a", {1: 2, 2: 1}, timed=True)], []),
    ([graph_dump("a", {tid: tid % 9999 + 1 for tid in range(1, 10000)})], [list(range(1, 10000))])])
def test_cycles_of_confirmed_untimed_waits_are_deadlocks(tmp_path, dumps, cycles):
    findings = merged(*save(tmp_path, dumps))["findings"]
    assert [[thread["tid"] for thread in finding["threads"]] for finding in findings] == cycles


def test_a_deadlock_that_two_dumps_have_is_found_once(spawn, tmp_path):
    job = spawn(system_python(), SCENES / "hangs.py", "full_pipe")
    dumps = []
    for pid in job.pid, *job.children():
        await_scene(job, "full_pipe")
        dumps.append(only_finding(pid)[1])
    paths = save(tmp_path, dumps)
    assert merged(paths[0])["findings"] == merged(*paths)["findings"] == dumps[0]["findings"]


def test_dumps_may_be_joined_indented_or_gzipped(tmp_path):
    dumps = [rank_dump(rank) for rank in range(3)]
    joined = "\ufeff" + "\r\n".join(json.dumps(dump, indent=2, sort_keys=True) for dump in dumps)
    (tmp_path / "all.json.gz").write_bytes(gzip.compress(joined.encode()))
    expected = run("report", *save(tmp_path, dumps)).stdout
    assert run("report", tmp_path / "all.json.gz").stdout == expected
    assert run("report", "-", input=joined).stdout == expected


def without(key):
    dump = copy.deepcopy(rank_dump(9))
    del dump["processes"][0]["threads"][0][key]
    return json.dumps(dump)


@pytest.mark.parametrize("content, message", [
    ("", "it is empty"), ("main;f 3\n", "not a JSON dump"),
    (json.dumps(rank_dump(9), indent=1)[:300], r"line \d\d: it is cut or damaged"),
    ('{"schema": 1}', "needs a schema and a list"), ('{"schema": 2}', "a later version"),
    (without("frames"), "no list of frames"), (without("tid"), "no TID"),
    ((TESTS / "data" / "recording-1.lwps").read_text(), "it is a recording")],
    ids=lambda value: value[:12])
def test_a_bad_file_is_named_and_the_others_are_merged(tmp_path, content, message):
    (tmp_path / "bad.json").write_text(content)
    first, second = save(tmp_path, [rank_dump(0), rank_dump(1)])
    result = run("report", first, tmp_path / "bad.json", tmp_path / "absent", second, status=1)
    assert re.match(rf"lwpstack: cannot read .*bad.json.*{message}", result.stderr)
    assert "absent: No such file" in result.stderr
    assert result.stdout == run("report", first, second).stdout


def test_a_process_that_a_host_could_not_read_is_named(tmp_path):
    failed = {"schema": 1, "processes": [], "errors": [
        {"host": "node7", "pid": 5, "kind": "permission", "text": "it belongs to another user"}]}
    text = run("report", *save(tmp_path, [failed, rank_dump(0)])).stdout
    assert "\nProcess 5 on node7 is missing: it belongs to another user\n" in text


def test_selection_and_wrong_usage(tmp_path):
    paths = save(tmp_path, [rank_dump(0), rank_dump(1)])
    assert '"MainThread"' not in run("report", "--thread", "pool", *paths).stdout
    assert "no saved thread matches" in run("report", "-p", 5, *paths, status=1).stderr
    assert "more than one dump" in run("report", paths[0], paths[0]).stderr
    for arguments in ["--at", 1], ["--mode", "cpu"], ["-f", "folded"], ["-o", paths[0]]:
        run("report", *arguments, *paths, status=2)
