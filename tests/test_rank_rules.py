"""Tests of the rules for ranks, on saved dumps whose times and hosts no test could wait for."""
import json

import pytest

from support.product import run
from support.synthetic_dumps import python_frame, save, torch_rank

READ = {"kind": "read", "object": "/data/shard", "timed": False}
SPINS = {"state": "R", "progress": "spinning", "unmoved_s": 0.4}
POLLS = {"progress": "polling", "unmoved_s": 0.4}


def sleep(seconds):
    return {"kind": "sleep", "timed": True, "timeout_us": int(seconds * 1e6)}


def verdict(folder, dumps):
    whole = json.loads(run("report", "-f", "json", *save(folder, dumps)).stdout)
    return whole["findings"], "\n".join(entry["text"] for entry in whole["summary"])


@pytest.mark.parametrize("wait, facts, waited, inferred", [
    ({**READ, "age_s": 3}, {}, 3600, None), ({**READ, "age_s": 11}, {}, 11, True),
    ({**READ, "age_s": 61}, {}, 61, False), ({**READ, "age_s": 61}, POLLS, 61, None),
    ({**READ, "age_s": 61}, {"varies": True}, 61, None),
    ({**sleep(300), "age_s": 200}, {}, 200, None), ({**sleep(3600), "age_s": 1}, {}, 1, False),
    (sleep(0.1), POLLS, 30, None), (sleep(0.1), POLLS, 90, True), (sleep(5), POLLS, 90, None),
    (sleep(5), {**POLLS, "unmoved_s": 10}, 10, True),
    (sleep(5), {**POLLS, "unmoved_s": 600}, 4, None),
    (None, SPINS, 300, None), (None, SPINS, 601, True), (None, {**SPINS, "loops": True}, 90, True),
    ({"kind": "child", "timed": False, "age_s": 900}, {}, 900, None),
    ({"kind": "condvar", "timed": False, "age_s": 30}, {}, 30, None)])
def test_a_slow_rank_or_a_stuck_one(tmp_path, wait, facts, waited, inferred):
    findings, summary = verdict(tmp_path, [torch_rank(0, 2, "barrier", age=waited),
                                           torch_rank(1, 2, wait=wait, **facts)])
    assert [finding["inferred"] for finding in findings] == [inferred] * (inferred is not None)
    assert summary.startswith("rank 1 ") and "in barrier, which rank 1 has not reached" in summary


def test_a_collective_that_may_have_returned_unseen_proves_nothing(tmp_path):
    def findings(**facts):
        return verdict(tmp_path, [torch_rank(0, 2, "barrier", age=90, **facts),
                                  torch_rank(1, 2, wait=sleep(0.1), **POLLS)])[0]
    assert findings() and not findings(may_repeat=True)


def test_each_side_is_named_by_its_own_call_site(tmp_path):
    sides = [("barrier", "save_checkpoint", 5), ("all_reduce", "log_metrics", 6)]
    [finding], _ = verdict(tmp_path, (torch_rank(rank, 4, *sides[rank // 2]) for rank in range(4)))
    assert finding["text"].splitlines()[0] == (
        "ranks 0-1 are in barrier from save_checkpoint (train.py:5); "
        "ranks 2-3 in all_reduce from log_metrics (train.py:6)")


@pytest.mark.parametrize("second, size", [
    ({"call": "barrier"}, 2), ({"call": "all_reduce", "age": 2}, 2), ({"call": "all_reduce"}, 3),
    ({"call": "all_reduce", "world": {"sending": True}}, 2)])
def test_ranks_that_may_yet_go_on_are_no_mismatch(tmp_path, second, size):
    dumps = [torch_rank(0, size, "barrier"), torch_rank(1, size, **second)]
    assert verdict(tmp_path, dumps)[0] == []


def test_a_group_waits_only_for_its_members(tmp_path):
    findings, _ = verdict(tmp_path, [
        torch_rank(0, 4, "all_reduce", group=[0, 1]), torch_rank(1, 4, wait={**READ, "age_s": 90}),
        torch_rank(2, 4, "all_reduce", group=[2, 3]), torch_rank(3, 4, progress="advancing")])
    assert [finding["text"].splitlines()[0] for finding in findings] \
        == ["rank 0 is in all_reduce; rank 1 is in train (train.py:41)"]


@pytest.mark.parametrize("found, kinds, says", [
    ({"local_count": 1}, [], "ranks 1-3 are on hosts that were not dumped"),
    ({}, [], "ranks 1-3 are not in this dump, perhaps"),
    ({"local_count": 2}, [], "rank 1 is not in this dump, though its host is"),
    ({"local_count": 2, "searched": True, "undumped": [{"rank": 1, "pid": 7}]}, [],
     "rank 1 (process 7) is not in this dump"),
    ({"local_count": 2, "searched": True}, ["missing-rank"],
     "ranks 2-3 are on hosts that were not dumped")])
def test_a_rank_that_is_absent_or_only_not_dumped(tmp_path, found, kinds, says):
    findings, summary = verdict(tmp_path, [torch_rank(0, 4, "barrier", world=found)])
    assert [finding["kind"] for finding in findings] == kinds
    assert says in (findings[0]["text"] if findings else summary)


def test_two_jobs_are_judged_apart(tmp_path):
    dumps = [torch_rank(rank, 2, call, world={"job": job})
             for job, calls in (("0x1", ["barrier", "all_reduce"]), ("0x2", ["barrier"] * 2))
             for rank, call in enumerate(calls)]
    for pid, dump in enumerate(dumps, 200):
        dump["processes"][0]["pid"] = dump["processes"][0]["threads"][0]["tid"] = pid
    [finding], _ = verdict(tmp_path, dumps)
    assert [thread["pid"] for thread in finding["threads"]] == [200, 201]


def test_launchers_and_workers_are_not_ranks(tmp_path):
    def process(pid, ppid, rank, source, command, **more):
        return {"host": "a", "pid": pid, "ppid": ppid, "rank": rank, "world": {"source": source},
                "cmdline": [command], **more,
                "threads": [{"tid": pid, "state": "S", "frames": [python_frame("main", 1)]}]}

    [path] = save(tmp_path, [{"schema": 1, "processes": [
        process(1, 0, 1, "slurm", "launch"), process(2, 1, 8, "framework", "bash"),
        process(3, 2, 8, "framework", "python"), process(4, 3, 8, "framework", "sh"),
        process(5, 4, 8, "framework", "curl"), process(6, 1, 1, "slurm", "launch", forked=True)]}])
    processes = json.loads(run("report", "-f", "json", path).stdout)["processes"]
    assert [(found.get("rank"), found.get("parent_rank")) for found in processes] \
        == [(None, None), (None, None), (8, None), (None, 8), (None, 8), (None, None)]


def test_the_verdict_on_a_thousand_ranks_fits_the_screen(tmp_path):
    paths = save(tmp_path, (torch_rank(rank, 1000, "all_reduce", step=rank) if rank != 777 else
                            torch_rank(rank, 1000, wait={**READ, "age_s": 90})
                            for rank in range(1000)))
    verdict_lines = run("report", *paths).stdout.partition("\n1000 processes ")[0].splitlines()
    assert len(verdict_lines) <= 24 and max(map(len, verdict_lines)) < 130
    assert verdict_lines[2] == ("Odd one out: ranks 0-776,778-999 are in all_reduce; "
                                "rank 777 is in train (train.py:41)")
