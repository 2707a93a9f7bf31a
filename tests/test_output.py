"""Tests of a dump's text, JSON and gdb formats, and of the options that shape them."""
import datetime
import json
import os
import pty
import re
import subprocess
import unicodedata

import pytest

from support.jobs import TESTS
from support.product import command, dump, python_frames, run
from support.pythons import start_gil_contention
from support.tools import output_of

COLOR = re.compile(r"\x1b\[[0-9;]*m")


def text_frames(text):
    """The marker ("py" or blank) and the name of each frame in a text dump."""
    return re.findall(r"^  (py|  ) ([^ \[]\S*)", text, re.MULTILINE)


def on_terminal(job, *arguments, **settings):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **settings}
    subprocess.run(command("--no-lines", *arguments, job.pid), stdout=theirs, check=True,
                   env=environment)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as screen:
        return screen.read(1 << 16).decode()


def test_identical_stacks_are_grouped_and_large_groups_come_last(lifecycle):
    job = lifecycle("crowd", IDLE=5).settle()
    lines = run("--no-lines", job.pid).stdout.splitlines()
    assert re.fullmatch(
        rf"Process {job.pid}  \S+/lifecycle crowd  \(6 threads, paused [0-9.]+ ms\)", lines[0])
    summary, single, crowd = [line for line in lines[1:] if line[:1].strip()]
    assert summary == "Summary"
    assert single.startswith(f'Thread {job.pid} "lifecycle"  waits to read pipe:[')
    ranges = re.fullmatch(r'5 threads ([0-9,-]+) "lifecycle"  wait .*', crowd)[1].split(",")
    bounds = [[int(tid) for tid in span.split("-")] for span in ranges]
    assert [tid for span in bounds for tid in range(span[0], span[-1] + 1)] \
        == [tid for tid in job.tids() if tid != job.pid]


def test_no_group_lists_each_thread(lifecycle):
    job = lifecycle("crowd", IDLE=5).settle()
    text = run("--no-lines", "--no-group", job.pid).stdout
    assert [int(tid) for tid in re.findall(r"^Thread (\d+)", text, re.MULTILINE)] == job.tids()


def test_the_four_frame_modes(python, crossing):
    job = python.start("crossings.py", crossing, "woven").settle()
    shown = {mode: text_frames(run("--no-lines", "--frames", mode, job.pid).stdout)
             for mode in ("mixed", "python", "native", "all")}
    assert [name for _, name in shown["python"]] \
        == ["innermost", "produce", "consume", "helper", "woven", "<module>"]
    assert shown["python"] == [frame for frame in shown["all"] if frame[0] == "py"]
    native = iter(frame for frame in shown["all"] if frame[0] != "py")
    assert all(frame in native for frame in shown["native"])
    plumbing = re.compile("PyEval_Eval|PyObject_Call|PyRun_")
    assert any(plumbing.search(name) for _, name in shown["native"])
    assert not any(plumbing.search(name) for _, name in shown["mixed"])
    assert {*shown["python"], ("  ", "cross_over"), ("  ", "block_in_c")} <= set(shown["mixed"])

    frames = dump(job, "--frames", "python")["threads"][0]["frames"]
    assert len(frames) == len(shown["all"])
    names = [frame.get("function", frame.get("offset")) for frame in frames
             if "plumbing" not in frame]
    assert names[:names.index("<module>") + 1] == [name for _, name in shown["mixed"]]


def test_mixed_keeps_the_native_frames_of_builtin_functions(old_python):
    text = run("--no-lines", old_python.start("frame_kinds.py").settle().pid).stdout
    names = {name for _, name in text_frames(text)}
    assert "lock_PyThread_acquire_lock" in names and {"builtin_sorted", "builtin_eval"} <= names


def test_json_describes_the_process(lifecycle):
    job = lifecycle("crowd", IDLE=1).settle()
    before = datetime.datetime.now(datetime.timezone.utc).replace(microsecond=0)
    report = json.loads(run("-f", "json", job.pid).stdout)
    [process] = report.pop("processes")
    assert {thread["tid"] for entry in report.pop("summary") for thread in entry["threads"]} \
        == set(job.tids())
    assert report == {"schema": 1, "findings": [], "errors": []}
    taken = datetime.datetime.strptime(process.pop("time"), "%Y-%m-%dT%H:%M:%S.%f%z")
    assert before <= taken <= datetime.datetime.now(datetime.timezone.utc)
    assert process.pop("pause_us") > 0
    assert [(thread["tid"], thread["name"], thread["state"]) for thread in process.pop("threads")] \
        == [(tid, "lifecycle", "S") for tid in job.tids()]
    assert process == {"host": os.uname().nodename, "pid": job.pid, "ppid": os.getpid(),
                       "cmdline": job.process.args, "executable": job.process.args[0]}


def field_types(value, path=""):
    if isinstance(value, dict):
        return {entry for key in value for entry in field_types(value[key], f"{path}.{key}")}
    if isinstance(value, list):
        return {entry for item in value for entry in field_types(item, path + "[]")}
    return {(path, type(value))}


@pytest.mark.parametrize("python", ["system"], indirect=True)
def test_json_keeps_every_field_of_schema_1(python, crossing):
    saved = json.loads((TESTS / "data" / "dump-schema-1.json").read_text())
    job = start_gil_contention(python, crossing)
    now = json.loads(run("-f", "json", job.pid, 2**31 - 1, status=1).stdout)
    assert field_types(saved) <= field_types(now)


def test_gdb_format_has_gdbs_threads_and_addresses(lifecycle):
    job = lifecycle("crowd", IDLE=2).settle()

    def parse(text):
        parts = re.split(r"^Thread (\d+) \(.*LWP (\d+)\).*:$", text, flags=re.MULTILINE)[1:]
        return [(number, tid, re.findall(r"^#\d+ +(0x[0-9a-f]{16}) in (idle|main) \(", frames,
                                         re.MULTILINE))
                for number, tid, frames in zip(parts[::3], parts[1::3], parts[2::3])]

    ours = run("-f", "gdb", "--no-lines", job.pid).stdout
    theirs = output_of("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-p", job.pid,
                       "-ex", "thread apply all bt", stderr=subprocess.DEVNULL)
    assert parse(ours) == parse(theirs) and len(parse(ours)) == 3
    assert all(frames for _, _, frames in parse(ours))
    assert re.match(rf"Thread 3 \(LWP {job.tids()[-1]}\):\n"
                    r"#0  0x[0-9a-f]{16} in pause \(\) from /\S+/libc\S+\n", ours)


def test_gdb_format_has_the_function_in_its_fourth_field(python):
    job = python.start("sized.py", 0, 2).settle()
    text = run("-f", "gdb", "--frames", "python", job.pid).stdout
    collapsed = output_of("awk", '/^Thread/ {s = ""} /^#/ {s = $4 ";" s} /^$/ {print s}',
                          input=text)
    assert collapsed.splitlines() == [
        "".join(name + ";" for name, _, _ in reversed(python_frames(thread)))
        for thread in reversed(dump(job)["threads"])]
    assert re.search(r" in descend \(\) at \S+/sized.py:10\n", text)


def test_colour_only_where_it_is_wanted(lifecycle):
    job = lifecycle("crowd").settle()
    assert COLOR.search(on_terminal(job))
    assert not COLOR.search(on_terminal(job, NO_COLOR="1"))
    assert not COLOR.search(on_terminal(job, "--color", "never"))
    plain, coloured = [run("--no-lines", "--stop", "none", "--color", when, job.pid).stdout
                       for when in ("auto", "always")]
    assert coloured != plain and COLOR.sub("", coloured) == plain


@pytest.mark.parametrize("form", ["text", "json", "gdb"])
def test_control_characters_never_reach_the_terminal(python, form):
    job = python.start("escape_codes.py", "\x1b[31m\x9b").settle()
    raw = subprocess.check_output(command("--no-lines", "-f", form, job.pid))
    text = raw.decode("utf-8")
    assert [c for c in text if unicodedata.category(c) in ("Cc", "Cf") and c != "\n"] == []
    if form == "json":
        [thread] = json.loads(text)["processes"][0]["threads"]
        assert thread["kernel_name"] == "a\x1b[2J)\n\x07\\xff ("
        assert thread["name"] == "b\x1b[2J\x07"
        assert "/\x1b]0;title\x07\r\n\x7f\x9b\u202e\\xfe.py" \
            in [frame.get("file") for frame in thread["frames"]]
    else:
        assert r"/\x1b]0;title\x07\x0d\x0a\x7f\u009b\u202e\xfe.py:1" in text


def test_the_files_name_chooses_the_format(lifecycle, tmp_path):
    job = lifecycle("crowd")
    for name, extra, start in [("a.json", [], "{"), ("a.txt", [], "Process"),
                               ("a.json", ["-f", "gdb"], "Thread 1")]:
        assert run("--no-lines", "-o", tmp_path / name, *extra, job.pid).stdout == ""
        assert (tmp_path / name).read_text().startswith(start)
    assert sorted(os.listdir(tmp_path)) == ["a.json", "a.txt"]
    assert run("--no-lines", "-o", "-", job.pid).stdout.startswith("Process")


def test_every_way_to_name_a_process(lifecycle):
    first, second = lifecycle("crowd", IDLE=1), lifecycle("crowd")
    for arguments in (["dump", first.pid, second.pid, "-f", "json"],
                      ["-p", first.pid, "--format=json", f"--pid={second.pid}"],
                      ["-fjson", first.tids()[1], first.pid, "--", second.pid]):
        report = json.loads(run(*arguments).stdout)
        assert [process["pid"] for process in report["processes"]] == [first.pid, second.pid]


def test_version_is_the_packages():
    version = re.search(r"AC_INIT\(\[lwpstack\], \[(.*?)\]",
                        (TESTS.parent / "configure.ac").read_text())[1]
    assert run("--version").stdout == f"lwpstack {version}\n"
