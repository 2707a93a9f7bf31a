"""Tests of `report` on recordings: its filters, its summary, and damaged or foreign files."""
import collections
import gzip
import json
import random
import re

import pytest

from support.jobs import TESTS
from support.synthetic_recordings import SyntheticRecording, training_job
from support.product import run
from support.recordings import folded, parse_folded, read_lines

FORWARD = "start", "train", "forward"
BACKWARD = "start", "train", "backward", "gemm"
SAVE = "start", "train", "save", "fsync"
LOAD = "start", "load", "read"
WHOLE = {FORWARD: 70, BACKWARD: 20, SAVE: 10, LOAD: 50}


@pytest.fixture
def path(tmp_path):
    return training_job().save(tmp_path / "job.lwps")


@pytest.mark.parametrize("options, expected", [
    ([], WHOLE),
    (["--mode", "cpu"], {FORWARD: 70, BACKWARD: 20}),
    (["--mode", "gil"], {FORWARD: 70}),
    (["--thread", "101"], {LOAD: 50}),
    (["--thread", "loader-*"], {LOAD: 50}),
    (["--thread", "main", "--thread", "101"], WHOLE),
    (["--from", "40s", "--to", "80"], {FORWARD: 30, BACKWARD: 10, LOAD: 10}),
    (["--from", "03:12"], {FORWARD: 10, BACKWARD: 20, SAVE: 10}),
    (["--to", "03:11:30"], {FORWARD: 30, LOAD: 30}),
    (["--from", "2026-01-31 03:12:25"], {BACKWARD: 5, SAVE: 10}),
    (["--from", "2026-01-31T02:12:35Z"], {SAVE: 5}),
    (["--from", "2026-01-30 12:00"], WHOLE),
    (["--from", "03:00", "--to", "03:11:30"], {FORWARD: 30, LOAD: 30}),
    (["--frames", "python", "--mode", "cpu"],
     {("train", "forward"): 70, ("train", "backward"): 20}),
    (["--frames", "native", "--mode", "cpu"],
     {("start", "eval"): 70, ("start", "eval", "gemm"): 20}),
    (["--frames", "all", "--mode", "gil"], {("start", "train", "eval", "forward"): 70}),
    (["--no-group", "--mode", "gil"], {('thread 100 "main"', *FORWARD): 70}),
], ids=lambda value: " ".join(value) if isinstance(value, list) else "")
def test_filters_select_samples_and_frames(path, options, expected):
    assert folded(*options, path) == expected


def test_recordings_at_different_rates_add_up_by_time(path, tmp_path):
    faster = training_job(pid=200, host="gpu2", interval_ns=500_000_000).save(tmp_path / "b.lwps")
    assert folded(path, faster) == {stack: 3 * count for stack, count in WHOLE.items()}
    assert folded("-p", 200, path, faster) == WHOLE


def test_late_slots_count_for_the_last_sample_and_lost_ones_for_none(tmp_path):
    job = SyntheticRecording()
    job.thread(100, "main")
    job.tick(0, [(100, ["slow"], "R")])
    job.tick(10, [(100, ["quick"], "R")], late=9, lost=0)
    job.tick(60, late=49, lost=40)
    job.tick(65, end=True)
    path = job.save(tmp_path / "job.lwps")
    assert folded(path) == {("slow",): 10, ("quick",): 15}
    assert folded("--from", "15", "--to", "62", path) == {("quick",): 7}
    assert "16 ticks, one every 1.00 s; 49 late, of which 40 count" in run("report", path).stdout
    assert " quick " in run("report", "--at", "19", path).stdout
    assert "nothing was recorded at 20" in run("report", "--at", "20", path, status=1).stderr


def test_a_last_slot_counts_only_as_long_as_it_was_recorded(tmp_path):
    job = SyntheticRecording(interval_ns=60 * 10**9)
    job.thread(100, "main")
    job.tick(0, [(100, ["f"], "Rr", {"native": "not stopped"})])
    job.tick(1, end=True, us=2_000_000)
    path = job.save(tmp_path / "job.lwps")
    text = run("report", path).stdout
    assert re.search(r'2.00 +2.00 +0.00 +0.00 +0.00  100 "main"', text)
    assert "For 100.0% the native frames were not read" in text
    assert folded("--frames", "python", path) == {("f",): 1}


def test_a_cut_stack_is_not_shown_as_a_whole_one(tmp_path):
    job = SyntheticRecording()
    job.thread(100, "main")
    job.tick(0, [(100, ["f", "@g"], "R", {"native": "no unwind information at 0x1"})])
    job.tick(3, end=True)
    path = job.save(tmp_path / "job.lwps")
    assert folded(path) == {("[incomplete stack]", "f", "g"): 3}
    assert folded("--frames", "python", path) == {("f",): 3}
    assert "no unwind information at 0x1" in run("report", "--at", "1", path).stdout


def test_the_summary(path):
    text = run("report", "--thread", "main", path).stdout
    sections = {part.split("\n")[0]: [line.split() for line in part.split("\n")[1:] if line]
                for part in text.split("\n\n")}
    assert "100.0 s from 2026-01-31 03:11:00.000 +01:00, 1 thread" in text
    assert sections["Hottest functions, by own time"][1:] == [
        ["70.0%", "70.0%", "py", "forward", "/srv/train.py"], ["20.0%", "20.0%", "gemm", "libm.so"],
        ["10.0%", "10.0%", "py", "save", "/srv/train.py"]]
    assert [row[1:-1] for row in sections["Hottest functions, by total time"][1:5]] == [
        ["100.0%", "start"], ["100.0%", "py", "train"], ["70.0%", "py", "forward"],
        ["20.0%", "py", "backward"]]
    assert [" ".join(row) for row in sections["What the time was spent on"]] == [
        "70.0% running Python", "20.0% running native code", "10.0% waiting for I/O"]
    assert sections["Time by thread, in seconds"][1:] == [
        ["100.00", "90.00", "70.00", "0.00", "0.00", "100", '"main"']]
    assert "no CPU times, so cpu includes waiting for a processor" in text


def test_recursion_counts_once_in_a_total(tmp_path):
    job = SyntheticRecording()
    job.thread(100, "main")
    job.tick(0, [(100, ["f", "f", "f"], "R")])
    job.tick(3, end=True)
    assert "100.0%  100.0%  py f " in run("report", job.save(tmp_path / "job.lwps")).stdout


@pytest.mark.parametrize("when, innermost", [
    ("0", ["forward", "read"]), ("49.9s", ["forward", "read"]), ("03:12", ["forward"]),
    ("03:12:15", ["gemm"]), ("2026-01-31 03:12:31.500 +01:00", ["fsync"])])
def test_the_dump_of_a_moment(path, when, innermost):
    [process] = json.loads(run("report", "--at", when, "-f", "json", path).stdout)["processes"]
    assert [thread["frames"][0]["function"] for thread in process["threads"]] == innermost
    text = run("report", "--at", when, path).stdout
    assert re.match(r"At 2026-01-31 03:1.*\nProcess 100  python train.py  \(CPython 2.7.15, ", text)


@pytest.mark.parametrize("options, message", [
    (["--at", "04:00"], "to 2026-01-31 03:12:40.000 +01:00"), (["--at", "101"], "It runs for"),
    (["--at", "2026-01-30 03:12"], "to 2026-01-31 03:12:40"), (["--from", "5m"], "It runs for"),
    (["--to", "03:00"], "03:00 is before the recording"),
    (["--thread", "nobody"], "no recorded thread matches"),
    (["--at", "5", "--thread", "nobody"], "no recorded thread matches")])
def test_asking_for_what_was_not_recorded(path, options, message):
    result = run("report", *options, path, status=1)
    assert result.stdout == "" and message in result.stderr


@pytest.mark.parametrize("option", ["--at", "--from", "--to"])
def test_a_time_of_day_that_comes_twice_needs_its_date(tmp_path, option):
    path = training_job(interval_ns=1000 * 10**9).save(tmp_path / "long.lwps")
    result = run("report", option, "04:00", path, status=2)
    assert result.stdout == "" and "'2026-01-31 04:00:00'" in result.stderr


@pytest.mark.parametrize("arguments, culprit", [
    ("", "no recording"), ("--mode hot FILE", "wall, cpu, gil"), ("--at noon FILE", "'noon'"),
    ("--at 25:00 FILE", "'25:00'"), ("--at 2026-02-30T01:00 FILE", "02-30"),
    ("--from 9 --to 3 FILE", "does not come after"), ("--at 1 --mode cpu FILE", "--mode"),
    ("-f json FILE", "flamegraph"), ("--at 1 -f folded FILE", "text, json, gdb"),
    ("-o FILE FILE", "recording"), ("-r 5 FILE", "'-r'")])
def test_wrong_usage(path, arguments, culprit):
    before = path.read_bytes()
    assert culprit in run("report", *arguments.replace("FILE", str(path)).split(), status=2).stderr
    assert path.read_bytes() == before


@pytest.mark.parametrize("change", [
    lambda data: data.replace(b"\n", b"\r\n"), lambda data: b"\xef\xbb\xbf" + data, gzip.compress,
    lambda data: gzip.compress(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")), bytes.rstrip,
    lambda data: data.replace(b"\n", b"\n\n")],
    ids=["crlf", "bom", "gzip", "all three", "no last newline", "blank lines"])
def test_line_endings_a_bom_and_gzip_make_no_difference(path, change):
    path.write_bytes(change(path.read_bytes()))
    assert folded(path) == WHOLE
    with path.open("rb") as data:
        assert parse_folded(run("report", "-f", "folded", "-", stdin=data).stdout) == WHOLE


def test_a_truncated_file_gives_its_complete_lines(path):
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[:-2]) + lines[-2][:20])
    result = run("report", "-f", "folded", path, status=1)
    assert f"{path}, line {len(lines) - 1}: " in result.stderr and "no end" in result.stderr
    assert parse_folded(result.stdout) == {FORWARD: 70, BACKWARD: 1, LOAD: 50}


@pytest.mark.parametrize("victim, junk, expected", [
    ('"function": "gemm"', "\0\0\0", {**WHOLE, BACKWARD: 0,
                                      (*BACKWARD[:-1], "[lost from the recording]"): 20}),
    ('"tick": 90', '{"tick": 90, "us', {**WHOLE, BACKWARD: 30, SAVE: 0}),
    ('"tick": 50', '{"tick": 95000, "us": 50000000}', {**WHOLE, LOAD: 100}),
    ('"name": "main"', "[]", WHOLE), ('"cmdline"', "x" * 20_000_000, WHOLE)],
    ids=["frame", "tick", "wild tick", "thread", "program"])
def test_a_damaged_line_is_named_and_skipped(path, victim, junk, expected):
    lines = path.read_text().splitlines()
    [index] = [index for index, line in enumerate(lines) if victim in line]
    path.write_text("\n".join([*lines[:index], junk, *lines[index + 1:], ""]))
    result = run("report", "-f", "folded", path, status=1)
    assert result.stderr.startswith(f"lwpstack: {path}, line {index + 1}: damaged")
    assert parse_folded(result.stdout) == +collections.Counter(expected)


@pytest.mark.parametrize("content, message", [
    (b"", "it is empty"), (b"main;f 3\n", "line 1: it is neither a recording"),
    (b"\x7fELF\0\0", "line 1: it is neither a recording"),
    (b'{"lwpstack": "recording", "version": 2}\n', "a later version"),
    (b'{"lwpstack": "recording", "version": 1}\n', "header is damaged"),
    ('{"lwpstack": 1}\n'.encode("utf-16"), "UTF-16")])
def test_a_foreign_file_is_named_and_the_others_are_reported(path, tmp_path, content, message):
    (tmp_path / "other").write_bytes(content)
    result = run("report", "-f", "folded", tmp_path / "other", path, status=1)
    assert f"cannot read {tmp_path}/other" in result.stderr and message in result.stderr
    assert parse_folded(result.stdout) == WHOLE


def test_two_recordings_in_one_file_are_not_taken_for_one(path):
    path.write_text(path.read_text() * 2)
    assert "more follows the end" in run("report", path, status=1).stderr


def test_random_damage_never_crashes_report(path):
    whole, chance = path.read_bytes(), random.Random(3)
    forms = ["text", "folded", "flamegraph", "speedscope", "trace", "pprof", "html"]
    statuses = set()
    for attempt in range(150):
        data = bytearray(whole)
        for _ in range(chance.randint(1, 6)):
            at = chance.randrange(len(data))
            junk = [b"", b"0", b"9", b"-", b"99999999999", b"\n", b"null", chance.randbytes(1)]
            data[at:at + chance.randint(0, 2)] = chance.choice(junk)
        path.write_bytes(data)
        options = ["--at", "60"] if attempt % 8 == 7 else ["-f", forms[attempt % 8]]
        statuses.add(run("report", *options, "-o", "/dev/null", path, status=None).returncode)
    assert statuses == {0, 1}


def test_a_recording_of_format_1_is_read_without_loss():
    path = TESTS / "data" / "recording-1.lwps"
    lines = read_lines(path)
    frames = {line["frame"]: line for line in lines if "frame" in line}
    stacks = {0: ()}
    expected, current, previous, lost = collections.Counter(), {}, 0, 0
    for line in lines:
        if "stack" in line:
            frame = frames[line["top"]]
            name = frame.get("qualname", frame.get("function", "[no symbol]"))
            stacks[line["stack"]] = (*stacks[line["caller"]], name)
        elif "tick" in line:
            for stack in current.values():
                expected[stack] += line["tick"] - previous - (line.get("lost", lost) - lost)
            previous, lost = line["tick"], line.get("lost", lost)
            current.update({sample[0]: stacks[sample[1]] for sample in line.get("set", [])})
            for thread in line.get("ended", []):
                del current[thread]
    assert len(expected) > 5
    assert folded("--frames", "all", path) == +expected
