"""Tests of the summary of a profile: the lines that cost most, the kinds of time, idle threads, CPU
time, and source text."""
import json
import os
import re
import shutil
import signal

import pytest

from support.jobs import SCENES, SPINS, TESTS, end_with_descendants, wait_for
from support.product import run
from support.recordings import folded, read_lines, record_ticks, recording, ticks_taken
from support.summaries import costly_lines, section, summary, thread_times
from support.synthetic_recordings import SyntheticRecording
from support.tools import system_python

NEW_FIELDS = {"waits", "cpu", "sources", "rank", "parent_rank", "worker", "quota_percent"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job.lwps"


def as_first_release(path):
    """A copy of the recording with only the fields that lwpstack 0.1.0 wrote."""
    copy = path.with_name("old.lwps")
    copy.write_text("".join(json.dumps({key: line[key] for key in line if key not in NEW_FIELDS})
                            + "\n" for line in read_lines(path)))
    return copy


def test_the_first_ten_lines_name_what_is_slow(some_python, path):
    """`make bench` checks far shorter phases to three points, which needs a quiet machine."""
    job = some_python.start("slow_service.py", "long")
    with recording(path, "-r", 500, job.pid):
        job.process.send_signal(signal.SIGUSR1)
        job.read_line()
        first = ticks_taken(path)
        wait_for(lambda: ticks_taken(path) > first + 1500, "it has samples")
    job.process.send_signal(signal.SIGUSR1)
    scan, sleep = json.loads(job.read_line())
    text = summary(path)
    opening = "\n".join(text.splitlines()[:10])
    assert 'if row["id"] in allowed:' in opening and "time.sleep(DELAY)" in opening
    assert "set aside: 20 idle threads; --idle includes them" in opening
    shares = {line["source"].split("# ")[-1]: line["total"] for line in costly_lines(text).values()}
    taken, late = map(int, re.search(r"(\d+) ticks, .*; (\d+) late", text).groups())
    # The time of a late tick counts for the sample before it, which may be of another line.
    tolerance = 15 + 100 * late / (taken + late)
    assert abs(shares["the scan"] - scan) < tolerance
    assert abs(shares["the sleep"] - sleep) < tolerance
    assert not re.search("futex|clone|start_thread|RichCompare", text)
    with_idle = summary("--idle", path)
    assert "set aside" not in with_idle and len(thread_times(summary("--no-group", path))) == 21
    assert sum(line["total"] for line in costly_lines(with_idle).values() if line["source"]) < 6


def check_heading(path, remarks):
    assert summary(path).splitlines()[1].split("; ")[1:] == remarks
    assert "; ".join(remarks) + "</p></header>" in run("report", "-f", "html", path).stdout


@pytest.mark.parametrize("late, lost, remarks", [
    (10, 0, []), (30, 0, ["30% of the ticks were late, so shares are rough"]),
    (30, 30, ["30% of the time was not sampled"]),
    (40, 10, ["10% of the time was not sampled",
              "40% of the ticks were late, so shares are rough"])])
def test_missed_ticks_are_stated_at_the_top(path, late, lost, remarks):
    job = SyntheticRecording()
    job.thread(100, "main")
    job.tick(0, [(100, ["work"], "R")])
    job.tick(50, late=late, lost=lost)
    job.tick(100, end=True)
    check_heading(job.save(path), remarks)


MISSED = "the samples missed 40% of the CPU time, so shares are rough"
QUEUED = "threads that sleep also waited for a processor, so shares are rough"


@pytest.mark.parametrize("ticks, awake, running, queued, remarks", [
    pytest.param(1000, 0.5, 0.5, 0, [], id="agree"),
    pytest.param(1000, 0.3, 0.5, 0, [MISSED], id="missed"),
    pytest.param(30, 0.3, 0.5, 0, [], id="missed by chance"),
    pytest.param(100000, 0.48, 0.5, 0, [], id="missed little"),
    pytest.param(1000, 0.6, 0.3, 0.3, [QUEUED], id="queued"),
    pytest.param(1000, 0.6, 0.55, 0.05, [], id="queued little"),
    pytest.param(1000, 0.99, 0.49, 0.5, [], id="queued with no sleeps")])
def test_the_schedulers_account_shows_that_shares_are_rough(path, ticks, awake, running, queued,
                                                            remarks):
    """`awake` is a share of the samples. `running` and `queued` are the scheduler's shares."""
    job = SyntheticRecording(interval_ns=10**7)
    job.thread(100, "main")
    job.tick(0, [(100, ["main", "work"], "R")], cpu=[[1, 0, 0]])
    job.tick(round(ticks * awake), [(100, ["main", "nap", "@nanosleep"], "S")])
    job.tick(ticks, end=True, cpu=[[1, round(ticks * running * 1e4), round(ticks * queued * 1e4)]])
    check_heading(job.save(path), remarks)


def test_a_job_that_wakes_on_a_crowded_processor_has_rough_shares(spawn, path):
    """Under SCHED_BATCH, a thread that wakes must wait for the end of another's turn."""
    job = spawn(system_python(), SCENES / "slow_service.py")
    rivals = [spawn(system_python(), "-c", SPINS) for _ in range(2)]
    for process in job, *rivals:
        os.sched_setaffinity(process.pid, {min(os.sched_getaffinity(0))})
    os.sched_setscheduler(job.pid, os.SCHED_BATCH, os.sched_param(0))
    heading = summary(record_ticks(path, 500, "-r", 500, job.pid)).splitlines()[1]
    assert heading.endswith(", so shares are rough")


def main_kinds(text):
    """For each line that names a kind of time, the kind that it has most of. Any line can wait for
    a processor, or for the GIL."""
    return {line["source"].split("# kind: ")[1]:
            max(line.keys() - {"total", "source", "no CPU", "GIL"}, key=line.get)
            for line in costly_lines(text).values() if "# kind: " in line["source"]}


def test_waits_are_told_apart_and_idle_threads_are_set_aside(some_python, path):
    job = some_python.start("time_kinds.py", "waits")
    wait_for(job.children, "the child runs")
    record_ticks(path, 150, job.pid)
    for recorded in path, as_first_release(path):
        text = summary(recorded)
        assert main_kinds(text.replace("  [unchecked]", "")) \
            == {kind: kind for kind in ("lock", "I/O", "child", "sleep")}
        assert not [name for name, line in costly_lines(text).items()
                    if ("idle" in name or "next_item" in name or "<module>" in name)
                    and line["total"] > 3]


SLEEPERS = {
    "joined": "t = threading.Thread(target=work); t.start(); print('ready', flush=True); t.join()",
    "queue": "start(work); q.put(0); print('ready', flush=True); q.join()",
    "process": "p = multiprocessing.get_context('fork').Process(target=work, daemon=True); "
               "p.start(); print('ready', flush=True); p.join()",
    "heartbeat": "start(work); start(socket.socketpair()[0].recv, 1); print('ready', flush=True)\n"
                 "while True: pass",
    "server": "start(work); t = start(serve); print('ready', flush=True); t.join()",
}


@pytest.mark.parametrize("name", SLEEPERS)
def test_a_sleep_is_work_if_the_job_waits_for_it(spawn, path, name, request):
    job = spawn(system_python(), "-c", """import multiprocessing, queue, socket, threading, time
def work():
    while True: time.sleep(0.1)
def serve():
    socket.create_server(("127.0.0.1", 0)).accept()
def start(target, *arguments):
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread
q = queue.Queue()
""" + SLEEPERS[name])
    request.addfinalizer(lambda: end_with_descendants(job))
    text = summary(record_ticks(path, 100, "-s", job.pid))
    slept = costly_lines(text).get("work (<string>:3)", {}).get("sleep", 0)
    if name == "server":
        assert "every thread was idle" in text
    else:
        assert "every thread was idle" not in text and (slept > 40) == (name != "heartbeat")


def test_a_reader_that_never_wakes_is_idle_and_one_that_does_is_not(path):
    job = SyntheticRecording(interval_ns=10**7)
    job.frame("run")
    job.lines[-1].update(file="/usr/lib/python2.7/threading.py")
    for tid in 100, 101, 102:
        job.thread(tid, "thread")
    job.tick(0, [(100, ["main"], "Rg"), (101, ["run", "subscribes", "@recv"], "S"),
                 (102, ["run", "fetches", "@recv"], "S")],
             waits="-ii", cpu=[[1, 0, 0], [2, 0, 0], [3, 0, 0]])
    job.tick(500, end=True, cpu=[[1, 5_000_000, 0], [3, 20_000, 0]])
    assert {name.split()[0]
            for name in costly_lines(summary(job.save(path)))} == {"main", "fetches"}


def test_a_few_samples_of_work_are_not_ranked_as_the_answer(path):
    job = SyntheticRecording(interval_ns=10**7)
    job.thread(100, "main")
    job.tick(0, [(100, ["starts"], "Rg")])
    job.tick(2, [(100, ["serves", "@accept"], "S")])
    job.tick(500, end=True)
    assert next(iter(costly_lines(summary(job.save(path))))).startswith("serves")


def test_awaits_come_first_if_the_event_loop_mostly_waits(spawn, path, tmp_path):
    job = spawn(system_python(), "-c", """import asyncio
async def main():
    print("ready", flush=True)
    while True: await asyncio.sleep(0.1)
asyncio.run(main())""")
    assert "record with --tasks" in summary(record_ticks(path, 50, job.pid))
    text = summary(record_ticks(tmp_path / "tasks.lwps", 50, "--tasks", job.pid))
    assert "record with --tasks" not in text
    assert re.match(r"Where tasks were suspended.*\n.*\n.* main \(<string>:4\)",
                    text.split("\n\n")[1])


def test_garbage_collection_is_named_and_a_comprehension_counts_for_its_line(spawn, path):
    job = spawn(system_python(), "-c", """import gc
kept = [[] for _ in range(300000)]
print("ready", flush=True)
while True: sum(gc.collect() + sum(range(99999)) for _ in range(9))""")
    text = summary(record_ticks(path, 100, job.pid))
    assert "of the time is Python's garbage collection" in text
    assert list(costly_lines(text)) == ["<module> (<string>:4)"]


def test_the_interpreter_counts_as_python_and_a_library_does_not(some_python, path):
    record_ticks(path, 200, some_python.start("time_kinds.py", "computes").pid)
    kind, *_ = costly_lines(summary("--thread", "computes", path)).values()
    assert kind["native"] < kind["Python"] / 10
    kind, *_ = costly_lines(summary("--thread", "compresses", path)).values()
    assert kind["Python"] < kind["native"] / 10


def test_waiting_for_the_gil_is_shown_as_such(spawn, path):
    job = spawn(system_python(), "-c", """if True:
        import threading
        def spin():
            while True: pass
        for _ in range(3): threading.Thread(target=spin).start()
        print("ready", flush=True)""")
    line = next(iter(costly_lines(summary(record_ticks(path, 200, job.pid))).values()))
    assert line["GIL"] > 30 and line["Python"] > 5 and line["native"] < 3


def test_cpu_time_is_the_schedulers_whatever_the_length_of_the_bursts(spawn, path):
    job = spawn(system_python(), SCENES / "equal_bursts.py", 3).settle()
    with recording(path, job.pid):
        used = json.loads(job.ask())
        job.settle()
        seen = len(read_lines(path))
        wait_for(lambda: len(read_lines(path)) > seen + 1, "the last bursts are recorded")
    times = thread_times(summary("--mode", "cpu", path))
    for name, seconds in used.items():
        assert times[name]["cpu"] == pytest.approx(seconds, rel=0.1, abs=0.011)
        shown = re.search(r"(\d+) samples in cpu mode",
                          summary("--mode", "cpu", "--thread", name, path))
        assert int(shown[1]) / 100 == pytest.approx(seconds, rel=0.1, abs=0.021)


def test_cpu_time_follows_the_phase_and_the_range(path):
    """In the first ten seconds the thread had a processor for a fifth of the time."""
    job = SyntheticRecording()
    job.thread(100, "main")
    job.tick(0, [(100, ["crowded"], "R")], cpu=[[1, 0, 0]])
    job.tick(10, [(100, ["alone"], "R")], cpu=[[1, 2_000_000, 8_000_000]])
    job.tick(16, end=True, cpu=[[1, 6_000_000, 0]])
    job.save(path)
    lines = costly_lines(summary("--mode", "cpu", path))
    assert {name[:5]: line["total"] for name, line in lines.items()} == {"alone": 75, "crowd": 25}
    assert costly_lines(summary(path))["crowded (train.py:7)"]["no CPU"] == 50
    assert thread_times(summary("--from", 5, "--to", 13, path))["main"] \
        == {"wall": 8, "cpu": 4, "gil": 0, "no CPU": 4, "idle": 0}
    assert folded("--mode", "cpu", path) == {("crowded",): 10, ("alone",): 6}


def test_a_range_has_the_cpu_time_of_its_own_samples(path):
    """One reading of the scheduler's account spans both phases."""
    job = SyntheticRecording()
    job.thread(100, "main")
    job.tick(0, [(100, ["works"], "R")], cpu=[[1, 0, 0]])
    job.tick(5, [(100, ["main", "naps", "@nanosleep"], "S")])
    job.tick(10, end=True, cpu=[[1, 5_000_000, 0]])
    job.save(path)
    assert [thread_times(summary("--no-group", option, 5, path))["main"]["cpu"]
            for option in ("--to", "--from")] == [5, 0]


def test_cpu_time_that_no_sample_met_goes_to_no_line(path):
    job = SyntheticRecording(interval_ns=10**7)
    job.thread(100, "main")
    job.tick(0, [(100, ["main", "naps", "@nanosleep"], "S")], cpu=[[1, 0, 0]])
    job.tick(500, end=True, cpu=[[1, 400_000, 0]])
    text = summary("--mode", "cpu", job.save(path))
    assert list(costly_lines(text)) == ["[between samples]"]
    assert thread_times(text)["main"]["cpu"] == 0.4


@pytest.mark.parametrize("form", ["folded", "speedscope", "trace", "pprof"])
@pytest.mark.parametrize("mode", ["wall", "cpu"])
def test_formats_for_programs_keep_their_samples(tmp_path, form, mode):
    recorded = shutil.copy(TESTS / "data" / "recording-1-ranks.lwps", tmp_path / "new.lwps")
    assert NEW_FIELDS - {"quota_percent"} <= {key for line in read_lines(recorded) for key in line}
    outputs = []
    for source, options in (recorded, []), (recorded, ["--idle"]), (as_first_release(recorded), []):
        run("report", "-f", form, "--mode", mode, *options, "-o", tmp_path / "out", source)
        outputs.append((tmp_path / "out").read_bytes())
    assert outputs[0] == outputs[1] == outputs[2] and len(outputs[0]) > 100


def test_a_guessed_frame_does_not_split_its_function(path):
    job = SyntheticRecording()
    job.thread(100, "main")
    job.tick(0, [(100, ["@solve", "@sin"], "R")])
    job.tick(6, [(100, ["@?solve", "@?never_exact", "@sin"], "R")])
    job.tick(10, end=True)
    rows = [row.split()[1:-1] for row in section(summary("--frames", "all", job.save(path)),
                                                 "Hottest functions, by total")[1:]]
    assert rows == [["100.0%", "solve"], ["100.0%", "sin"], ["40.0%", "?", "never_exact"]]
    picture = run("report", "--frames", "all", "-f", "flamegraph", path).stdout
    assert re.findall(r"<title>(.*solve.*)</title>", picture) \
        == ["solve (libm.so): 10 samples, 100.0%, guessed in some samples"]
    assert ("solve [guessed]", "never_exact [guessed]", "sin") in folded(path)


def test_a_job_that_is_only_idle_is_shown(spawn, path):
    job = spawn(system_python(), "-c", "import time\nprint('ready', flush=True)\ntime.sleep(999)")
    text = summary(record_ticks(path, 5, job.settle().pid))
    assert "every thread was idle" in text and costly_lines(text)["<module> (<string>:3)"]["sleep"]


SCRIPT = """def work():
    while True:
        sum(range(999))  # ä
print('ready', flush=True)
work()
"""


@pytest.fixture
def script(spawn, tmp_path, path):
    """Records a script that was started by a relative path, and returns the script."""
    script = tmp_path / "srv" / "app" / "job.py"
    script.parent.mkdir(parents=True)
    script.write_text(SCRIPT)
    record_ticks(path, 60, spawn(system_python(), "job.py", cwd=script.parent).pid)
    return script


def source_in(*arguments):
    return costly_lines(summary(*arguments))["work (job.py:3)"]["source"]


def test_source_is_shown_only_if_it_is_the_file_that_ran(script, path, tmp_path):
    assert source_in(path) == "sum(range(999))  # ä" and "sum(range" not in path.read_text()
    assert source_in("--no-source", path) == ""
    assert source_in(as_first_release(path)) == "sum(range(999))  # ä  [unchecked]"
    script.write_text(SCRIPT.replace("999", "123"))
    assert source_in(path) == "" and "is not the one that ran" in summary(path)
    script.unlink()
    assert source_in(path) == "" and "was not found here; --source-root" in summary(path)
    for name, data in [("checkout/app/job.py", SCRIPT.encode()),
                       ("windows/job.py", b"\xef\xbb\xbf" + SCRIPT.replace("\n", "\r\n").encode())]:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(data)
        assert source_in("--source-root", tmp_path / name.split("/")[0],
                         path) == "sum(range(999))  # ä"
    assert "not a folder" in run("report", "--source-root", script, path, status=2).stderr


def test_a_recording_cannot_make_report_show_any_file(tmp_path, path):
    (tmp_path / "secret").write_text("password\n" * 9)
    (tmp_path / "link.py").symlink_to(tmp_path / "secret")
    for name in "secret", "link.py":
        job = SyntheticRecording(file=tmp_path / name)
        job.thread(100, "main")
        job.tick(0, [(100, ["f"], "R")])
        job.tick(1, end=True)
        for form in "text", "html":
            assert "password" not in run("report", "-f", form, job.save(path)).stdout


def test_a_short_command_has_its_source_checked(tmp_path):
    script = tmp_path / "short.py"
    script.write_text("import time\nwhile time.process_time() < 0.4: pass\n")
    text = run("record", "-f", "summary", "--", system_python(), script).stdout
    line = costly_lines(text)["<module> (short.py:2)"]
    assert line["source"] == "while time.process_time() < 0.4: pass"
