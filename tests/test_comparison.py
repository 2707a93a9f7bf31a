"""Tests of `report --baseline` and `report --by`."""
import re

import pytest

from support.browsers import boxes
from support.jobs import SCENES, TESTS, end_with_descendants
from support.mpi import mpirun
from support.product import run
from support.recordings import folded, record_ticks
from support.summaries import changes, section, summary
from support.synthetic_recordings import SyntheticRecording, random_job
from support.tools import system_python

MIX = {f"f{number}:{10 + number}": weight
       for number, weight in enumerate([30, 20, 20, 10, 5, 5, 3, 3, 2, 1, 0.5, 0.3, 0.2])}


def compare(tmp_path, before, after, *options):
    return summary(*options, "--baseline", before.save(tmp_path / "old.lwps"),
                   after.save(tmp_path / "new.lwps"))


def test_the_line_that_was_fixed_comes_first(spawn, tmp_path):
    """The lines that gain share the saved time, so noise could put one ahead in a short run."""
    for name, arguments in ("old", []), ("new", ["fixed"]):
        with spawn(system_python(), SCENES / "slow_service.py", "long", *arguments) as job:
            record_ticks(tmp_path / name, 2500, "-r", 1000, job.pid)
    rows = changes(summary("--mode", "cpu", "--baseline", tmp_path / "old", tmp_path / "new"))
    name, before, after, source = rows[0]
    assert name.startswith("permissions ") and "# the scan" in source and after < before / 5


def test_rates_are_in_seconds_for_each_second_whatever_the_length_and_the_rate(tmp_path):
    before = random_job({"slow:3": 60, "rest:9": 40}, 1, ticks=6000)
    after = random_job({"slow:3": 20, "rest:9": 40, "fresh:12": 40}, 2, ticks=3000)
    after.lines = [{**line, "us": line["us"] * 5} if "us" in line else line for line in after.lines]
    after.lines[0]["interval_ns"] *= 5
    text = compare(tmp_path, before, after)
    expected = {"slow": (0.6, 0.2), "fresh": (0, 0.4)}
    assert {name.split()[0]: (old, new) for name, old, new, _ in changes(text)} \
        == {name: pytest.approx(rates, abs=0.03) for name, rates in expected.items()}
    functions = "\n".join(section(text, "Functions that changed"))
    assert re.findall(r"py (\w+)", functions) in (["slow", "fresh"], ["fresh", "slow"])


@pytest.mark.parametrize("ticks, stay", [(100, 1), (1000, 1), (2000, 25)])
def test_noise_is_no_change(tmp_path, ticks, stay):
    """With `stay`, the job has phases, which vary far more than independent samples would."""
    for seed in range(25):
        text = compare(tmp_path, random_job(MIX, seed, ticks, stay),
                       random_job(MIX, 1000 + seed, ticks, stay))
        assert "No rate has changed by more than the sampling noise" in text, seed


WORK = """import time
def step():
    time.sleep(0.01)
    time.sleep(0.03)
    time.sleep(0.01)
def save():
    time.sleep(0.01)
print("ready", flush=True)
while True:
    step()
    save()
"""


@pytest.mark.parametrize("name", ["v1/job.py", "v2/job.py", "v1/renamed.py"])
def test_lines_that_only_moved_still_match(spawn, tmp_path, name):
    """Comments come in above and inside a function, and `save` gets slower."""
    edited = "# new\n" * 5 + WORK.replace("    time.sleep(0.03)", "    #\n\n    time.sleep(0.03)")
    edited = edited.replace("(0.01)\nprint", "(0.01)\n    time.sleep(0.06)\nprint")
    for output, script, text in ("old", tmp_path / "v1/job.py", WORK), ("new", tmp_path / name,
                                                                        edited):
        script.parent.mkdir(exist_ok=True)
        script.write_text(text)
        with spawn(system_python(), script) as job:
            record_ticks(tmp_path / output, 1200, "-r", 500, job.pid)
    rows = changes(summary("--baseline", tmp_path / "old", tmp_path / "new"))
    assert rows[0][1] == 0 and rows[0][3] == "time.sleep(0.06)"
    assert all(old and new for _, old, new, _ in rows[1:])
    assert (f"step ({script.name}:11)", "time.sleep(0.03)") in [(row[0], row[3]) for row in rows]


def test_an_edited_line_matches_and_a_deleted_one_matches_nothing(spawn, tmp_path):
    """The text of the deleted line is still in another function."""
    script = tmp_path / "job.py"
    old = WORK.replace("def save():\n", "def unused():\n    time.sleep(0.04)\ndef save():\n"
                       "    time.sleep(0.04)\n")
    new = old.replace("sleep(0.03)", "sleep(0.030)  # why") \
        .replace("save():\n    time.sleep(0.04)\n", "save():\n")
    for output, text in ("old", old), ("new", new):
        script.write_text(text)
        with spawn(system_python(), script) as job:
            record_ticks(tmp_path / output, 1200, "-r", 500, job.pid)
    rows = changes(summary("--baseline", tmp_path / "old", tmp_path / "new"))
    assert rows[0][0] == "save (job.py, line 9 of the baseline)" and rows[0][2] == 0
    assert all(old and new for _, old, new, _ in rows[1:])
    assert "time.sleep(0.030)  # why" in [row[3] for row in rows]


@pytest.mark.parametrize("old, new", [("slow_backend.py", "other.py"),
                                      ("db/utils.py", "net/utils.py")])
def test_unrelated_files_do_not_match(tmp_path, old, new):
    jobs = []
    for name in old, new:
        jobs.append(random_job({"run:5": 1}, 1, file="/app/main.py"))
        [frame] = [line for line in jobs[-1].lines if line.get("function") == "run"]
        frame["file"] = f"/app/{name}"
    assert sorted(row[1:3] for row in changes(compare(tmp_path, *jobs))) == [(0, 1), (1, 0)]


def test_what_rates_do_not_show_is_said(tmp_path):
    jobs = []
    for length, queued in (10, 5_000_000), (2, 0):
        job = SyntheticRecording()
        job.thread(100, "main")
        job.tick(0, [(100, ["works"], "R")], cpu=[[1, 0, 0]])
        job.tick(length, end=True, ended=[1], cpu=[[1, length * 10**6 - queued, queued]])
        jobs.append(job)
    text = compare(tmp_path, *jobs)
    assert "The job ended after 10.0 s before, and after 2.00 s now" in text
    assert "The load before may" in text and "The load after" not in text


def test_tasks_are_compared_apart_from_threads(spawn, tmp_path):
    for name, count in ("old", 5), ("new", 20):
        with spawn(system_python(), "-c", f"""import asyncio
async def request():
    await asyncio.sleep(999)
async def main():
    tasks = [asyncio.create_task(request()) for _ in range({count})]
    await asyncio.sleep(0)
    print("ready", flush=True)
    await asyncio.wait(tasks)
asyncio.run(main())""") as job:
            record_ticks(tmp_path / name, 100, "--tasks", job.settle().pid)
    text = summary("--baseline", tmp_path / "old", tmp_path / "new")
    [(name, before, after, _)] = changes(text, "Awaits that changed")
    assert (name, round(before), round(after)) == ("request (<string>:3)", 5, 20)
    assert not changes(text) and float(re.search(r"All threads.* and (\S+) after", text)[1]) <= 1


def test_without_line_keys_a_functions_lines_match_by_their_shift(tmp_path):
    before = random_job({"f:10": 50, "f:12": 20, "g:30": 30}, 1, file="/old/app/train.py")
    after = random_job({"f:15": 50, "f:17": 20, "g:22": 30}, 2, file="/new/app/train.py")
    assert "No rate has changed" in compare(tmp_path, before, after)


def test_the_differential_flame_graph(browser, tmp_path):
    picture = tmp_path / "changes.svg"
    compare(tmp_path, random_job({
        "gone": 40,
        "same": 60
    }, 1), random_job({
        "came": 40,
        "same": 60
    }, 2), "-o", picture)
    browser.get(picture.as_uri())
    shown = {label.split()[0]: box for label, box in boxes(browser).items()}
    tints = {name: (lambda red, _, blue: (red > blue) - (red < blue))(
        *map(int, re.findall(r"\d+", box["fill"]))) for name, box in shown.items()}
    assert tints == {"all": 0, "main": 0, "gone": -1, "same": 0, "came": 1}
    assert shown["gone"]["width"] / shown["all"]["width"] == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize("arguments, status, message", [
    ("--baseline OLD", 2, "--baseline OLD NEW"), ("--baseline OLD -f folded NEW", 2, "text, html"),
    ("--baseline OLD --by rank NEW", 2, "not both"), ("--baseline OLD --at 1 NEW", 2, "--baseline"),
    ("--baseline nowhere NEW", 1, "nowhere"), ("--baseline DUMP NEW", 1, "it is a dump"),
    ("--baseline OLD DUMP", 2, "these are dumps"), ("--baseline OLD -o OLD NEW", 2, "to be read"),
    ("--by host NEW", 2, "rank, process"), ("--by rank NEW", 1, "--by process"),
    ("--by rank -f trace NEW", 2, "does not apply")])
def test_what_cannot_be_compared(tmp_path, arguments, status, message):
    paths = {
        "OLD": random_job(MIX, 1).save(tmp_path / "old"),
        "NEW": random_job(MIX, 2).save(tmp_path / "new"),
        "DUMP": TESTS / "data" / "dump-schema-1.json"
    }
    result = run("report", *(paths.get(word, word) for word in arguments.split()), status=status)
    assert message in result.stderr and result.stdout == "" and paths["OLD"].stat().st_size


def test_a_straggler_among_real_ranks(spawn, tmp_path, request):
    job = spawn(*mpirun(tmp_path, 3), system_python(), SCENES / "straggler.py")
    request.addfinalizer(lambda: end_with_descendants(job))
    path = record_ticks(tmp_path / "job.lwps", 200, "-s", job.pid)
    text = summary("--by", "rank", path)
    name, peers, own, source = changes(text, "The straggler is rank 1:")[0]
    assert name.startswith("load_batch ") and "# the slow disk" in source and peers == 0 < own
    assert re.findall(r"rank \d$", "\n".join(section(text, "Time by rank")), re.MULTILINE) \
        == ["rank 0", "rank 1", "rank 2"]
    assert '"MainThread" of rank 2' in summary(path) or '"python3" of rank 2' in summary(path)
    assert {stack[0]
            for stack in folded("--by", "rank", path) if "load_batch" in stack} >= {"rank 1"}


def test_a_saved_recording_of_ranks_and_their_loaders():
    """Rank 1 of this job on PyTorch sleeps in log_metrics."""
    path = TESTS / "data" / "recording-1-ranks.lwps"
    assert changes(summary("--by", "rank", path),
                   "The straggler is rank 1:")[0][0].startswith("log_metrics")
    assert " of a loader of rank 0" in summary("--no-group", path)
    assert "loader worker of rank 0" in run("report", "--at", "0.5", path).stdout


@pytest.mark.parametrize("count, slow", [(2, {1}), (3, {0}), (8, {2, 5}), (8, set())])
def test_only_the_ranks_that_differ_are_named(tmp_path, count, slow):
    job = SyntheticRecording(interval_ns=10**7)
    for rank in range(count):
        job.thread(200 + rank, "main", of=job.program(200 + rank, rank=rank))
    for slot in range(0, 1000, 10):
        job.tick(slot, [(200 + rank, ["step:1", "compute:2"], "R") for rank in range(count)])
        job.tick(slot + 3, [(200 + rank, ["step:1", "load:3"] if rank in slow
                             else ["step:4", "@PMPI_Barrier"], "R") for rank in range(count)])
    job.tick(1000, end=True)
    text = summary("--by", "rank", job.save(tmp_path / "job.lwps"))
    assert set(map(int, re.findall(r"(?:straggler is|Where) rank (\d)", text))) == slow
    assert text.count("The straggler") == len(slow) and bool(slow) != ("No rank differs" in text)


def test_samples_without_native_frames_on_the_line_of_a_collective_count_as_in_it(tmp_path):
    """An ordinary user gets few native frames of a rank that spins in sched_yield."""
    job = SyntheticRecording(interval_ns=10**7)
    for rank in range(3):
        job.thread(200 + rank, "main", of=job.program(200 + rank, rank=rank))
    job.tick(0, [(201, ["step:1", "load:3"], "R")])
    for slot in range(0, 1000, 10):
        job.tick(slot, [(tid, ["step:4", "@PMPI_Barrier"], "R") for tid in (200, 202)])
        job.tick(slot + 1, [(tid, ["step:4"], "Rr", {"native": "not read"}) for tid in (200, 202)])
    job.tick(1000, end=True)
    assert "and its peers 100%" in summary("--by", "rank", job.save(tmp_path / "job.lwps"))


def test_a_rank_in_several_recordings_keeps_its_rates():
    path = TESTS / "data" / "recording-1-ranks.lwps"
    assert section(summary("--by", "rank", path, path), "Time by rank") \
        == section(summary("--by", "rank", path), "Time by rank")


def test_a_parent_is_no_peer_of_its_workers(tmp_path):
    job = SyntheticRecording(interval_ns=10**7)
    job.thread(100, "main")
    for pid in 201, 202, 203:
        job.thread(pid, "main", of=job.program(pid, ppid=100))
    job.tick(0, [(100, ["supervise:1"], "R"), (201, ["serve:2"], "R"), (202, ["serve:2"], "R"),
                 (203, ["retry:3"], "R")])
    job.tick(1000, end=True)
    text = summary("--by", "process", job.save(tmp_path / "job.lwps"))
    assert re.findall(r"Where process (\d+)", text) == ["203"] and "201, a child of 100" in text
