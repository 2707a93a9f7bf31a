"""Tests of a dump's first screen: the summary, whose code a frame is, source lines, and the frames
that are left out."""
import json
import os
import re
import shutil
import socket
import time

import pytest

from support.crashes import gcore
from support.jobs import SCENES, TESTS, await_syscall, wait_for
from support.processor import READ
from support.privileges import AS_NOBODY, needs_root
from support.product import PROGRAM, dump, only_thread, run, whole_dump
from support.tools import system_python, tool
from support.verdicts import HANGS, await_quiet

WAITS = """import os
def load():
    os.write(1, b"ready\\n")
    os.read(0, 1)  # the line that waits
load()
"""


def start_script(spawn, python, path, *prefix, text=WAITS, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return spawn(*prefix, python, path, **options).settle()


def python_frames(job, *arguments):
    return [frame for frame in only_thread(job, *arguments)["frames"] if frame["kind"] == "python"]


def test_own_code_is_told_by_the_real_prefix_and_not_by_its_path(some_python, spawn, tmp_path):
    folder = tmp_path / "lib" / ("python%d.%d" % some_python.version)
    text = "import os, subprocess\nos.write(1, b'ready\\n')\nsubprocess.call(['cat'])\n"
    job = start_script(spawn, some_python.program, folder / "app.py", text=text)
    wait_for(job.children, "cat has started")
    *inner, outer = python_frames(job.await_hang(job.pid))
    assert (outer["own"], outer["file"]) == (True, str(folder / "app.py"))
    assert inner and all(frame["runtime"] and not frame["own"] for frame in inner)


def test_a_bundle_has_its_standard_library_under_bare_names(some_python, spawn, tmp_path):
    text = """import os, sys
sys.frozen = True
scope = {"os": os}
exec(compile("def wait(): os.read(0, 1)", "threading.py", "exec"), scope)
exec(compile("os.write(1, b'ready\\\\n'); wait()", "app.py", "exec"), scope)
"""
    job = start_script(spawn, some_python.program, tmp_path / "boot.py", text=text)
    assert [(frame["file"], frame["own"]) for frame in python_frames(job)[:2]] \
        == [("threading.py", False), ("app.py", True)]


def test_a_console_script_and_its_package_are_own_only_with_the_option(spawn, tmp_path):
    package = tmp_path / "site-packages" / "shop"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text(WAITS.replace("\nload()", ""))
    job = start_script(spawn, system_python(), tmp_path / "bin" / "shop",
                       text="import shop\nshop.load()\n", env={"PYTHONPATH": package.parent})
    assert [frame["own"] for frame in python_frames(job)] == [False, False]
    assert python_frames(job, "--own", "sh?p")[0]["own"]
    assert not python_frames(job, "--own", "sho")[0]["own"]
    run("-o", tmp_path / "dump.json", job.pid)
    assert "thread idle" in run("report", tmp_path / "dump.json").stdout
    assert "blocked in load (__init__.py:4)" in run("report", "--own", "shop",
                                                    tmp_path / "dump.json").stdout
    assert "bad --own" in run("--own", "", job.pid, status=2).stderr


@pytest.mark.parametrize("text", [
    WAITS.encode(), b"\xef\xbb\xbf" + WAITS.encode(), WAITS.replace("\n", "\r\n").encode(),
    WAITS.replace("\n", "\r").encode(), WAITS.replace("    ", "\t").rstrip().encode()],
    ids=["plain", "byte order mark", "CRLF", "CR", "tabs"])
def test_the_source_line_is_under_each_own_frame(spawn, tmp_path, text):
    job = start_script(spawn, system_python(), tmp_path / "app.py", text=text)
    assert [frame["source"] for frame in python_frames(job)] \
        == ["os.read(0, 1)  # the line that waits", "load()"]
    assert re.search(r"app.py:4\n +os.read\(0, 1\)  # the line", run("--no-lines", job.pid).stdout)
    assert "the line that" not in run("--no-lines", "--no-source", job.pid).stdout


def test_a_source_line_is_escaped(spawn, tmp_path):
    text = b"# coding: latin-1\n" + WAITS.encode().replace(b"the line", b"\x1b[2J caf\xe9")
    job = start_script(spawn, system_python(), tmp_path / "app.py", text=text)
    shown = run("--no-lines", job.pid).stdout
    assert "\x1b" not in shown and r"caf\xe9 that waits" in shown


def test_no_source_line_comes_from_a_file_that_has_changed(spawn, tmp_path):
    """The child is forked after the change, and the file keeps its time of modification."""
    path = tmp_path / "app.py"
    job = start_script(spawn, system_python(), path,
                       text=WAITS + "os.fork() or load()\nos.wait()\n")
    before = path.stat()
    path.write_text("# A new release.\n" + path.read_text())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    job.settle()
    assert job.ask() == "ready"
    processes = whole_dump("-s", job.await_hang().pid)["processes"]
    assert len(processes) == 2 and '"source"' not in json.dumps(processes)


@needs_root
def test_no_source_line_comes_from_a_folder_that_the_user_may_not_search(spawn, public_folder):
    secret = public_folder / "closed" / "secret"
    secret.parent.mkdir(mode=0o700)
    secret.write_text("hunter2\n" * 9)
    text = f"exec(compile({WAITS!r}, {str(secret)!r}, 'exec'))"
    job = start_script(spawn, system_python(), public_folder / "prying.py", tool("setpriv"),
                       *AS_NOBODY, text=text)
    assert [frame.get("source", "")[:4] for frame in python_frames(job)] == ["", "", "exec"]


def test_people_see_no_noise_and_programs_see_all(any_python):
    job = any_python.start("summarized.py", "pool").settle()
    text = run(job.pid).stdout
    stacks = re.findall(r'\n16 threads .* "pool".*\n((?: .*\n)+)', text)
    assert len(stacks) == 1, text
    [stack] = stacks
    names = re.findall(r"^  (?:py|  ) (\S+)", stack, re.MULTILINE)
    assert re.search("acquire", names[0]) and len(names) == 2 and names[1].endswith("take"), stack
    for arguments in ["--frames", "all"], ["-f", "gdb"], ["-f", "json"]:
        assert "bootstrap_inner" in run(*arguments, job.pid).stdout


def test_a_forked_worker_does_not_show_its_parents_frames(some_python):
    job = some_python.start("summarized.py", "worker").await_hang()
    [worker] = job.children()
    assert "start_worker" not in run("--no-lines", worker).stdout
    assert "start_worker" in run("--no-lines", "--frames", "all", worker).stdout


def findings_after_two_minutes(job, folder):
    """The kinds of finding that the job would have if its waits were that old."""
    await_quiet(job, 0)
    whole = whole_dump("-s", job.pid)
    for process in whole["processes"]:
        for thread in process["threads"]:
            thread.get("wait", {})["age_s"] = 120
    (folder / "later.json").write_text(json.dumps(whole))
    later = json.loads(run("report", "-f", "json", folder / "later.json").stdout)
    return [finding["kind"] for finding in later["findings"]]


@pytest.mark.parametrize("step, kinds", [(30, []), (7200, ["odd-one-out"])])
def test_a_worker_is_stuck_only_if_its_threads_are(some_python, tmp_path, step, kinds):
    job = some_python.start("summarized.py", "pool_with_threads", step)
    assert findings_after_two_minutes(job, tmp_path) == kinds


def test_workers_may_queue_to_accept_for_any_time(some_python, tmp_path):
    job = some_python.start("summarized.py", "prefork", tmp_path / "accept.lock")
    assert findings_after_two_minutes(job, tmp_path) == []


def test_a_dump_without_its_children_says_so(some_python):
    job = some_python.start("summarized.py", "worker")
    job.await_hang(job.pid)
    assert "add -s" in whole_dump(job.pid)["summary"][0]["text"]
    assert "add -s" not in run("--no-lines", "-s", job.pid).stdout


def test_a_wait_on_a_socket_has_its_age_its_ends_and_its_peer(some_python):
    with socket.create_server(("127.0.0.1", 0)) as server:
        start = time.monotonic()
        job = some_python.start("summarized.py", "client", server.getsockname()[1])
        connection, client = server.accept()
        with connection:
            job.await_hang(job.pid)
            asleep = time.monotonic()
            wait_for(lambda: time.monotonic() > asleep + 1.2, "the wait has an age")
            for _ in range(2):
                least = time.monotonic() - asleep
                wait = only_thread(job)["wait"]
                # The age leaves out the time that a host took from this machine.
                assert least / 2 < wait["age_s"] < time.monotonic() - start
            assert least < wait["socket"].pop("silent_s") + 0.02 < time.monotonic() - start + 0.04
            assert wait["socket"] == {"protocol": "TCP", "local": "%s:%d" % client, "unread": 0,
                                      "remote": "%s:%d" % server.getsockname(), "unsent": 0}
            assert wait["owner"]["pid"] == os.getpid()


def test_a_wait_keeps_its_object_while_its_thread_keeps_moving(some_python):
    """Reading libc's source lines takes longer than each of these waits lasts."""
    job = some_python.start("summarized.py", "moving")

    def three_dumps_name_the_pipe():
        """On a busy machine, the wait can end even before the thread's second read is done."""
        return all("object" in only_thread(job, lines=True).get("wait", {}) for _ in range(3))

    wait_for(three_dumps_name_the_pipe, "three dumps in a row name the pipe")


def test_samples_tell_polling_and_starving_from_advancing(some_python):
    job = some_python.start("summarized.py", "loops")
    job.tid_of("stepping")
    threads = dump(job, "--samples", 6)["threads"][1:]
    assert {thread["name"]: (thread["progress"], thread["activity"]) for thread in threads} == {
        "clock": ("polling",) * 2, "retrying": ("polling",) * 2, "stepping": ("advancing",) * 2}
    job = some_python.start(HANGS / "threads" / "regex_holds_gil.py")
    await_quiet(job, 1)
    summary = whole_dump("--samples", 3, job.pid)["summary"]
    assert [(entry["state"], len(entry["threads"]), entry["behind"]) for entry in summary] \
        == [("spinning", 1, 3), ("starved", 3, 0), ("idle", 1, 0)]


def test_a_terminal_gets_idle_threads_in_one_line_and_the_headline_again(spawn, screen):
    job = spawn(system_python(), SCENES / "summarized.py", "idle").settle()
    screen.run(f"{PROGRAM} --no-lines {job.pid}").expect("--idle shows")
    assert "socketserver.py" not in screen.text()
    screen.run(f"clear; {PROGRAM} --no-lines --idle --no-group {job.pid}")
    screen.expect(r"serve_forever[\s\S]*\nSummary\n +MainThread .* blocked in idle ")
    text = run("--no-lines", "--no-group", job.pid).stdout
    assert text.count("Summary") == 1 and text.count("py BaseServer.serve_forever") == 12


def test_a_core_and_a_stall_get_the_verdict_of_a_dump(spawn, tmp_path):
    job = spawn(system_python(), HANGS / "threads" / "executor_self_wait.py")
    await_quiet(job, 0)
    core = whole_dump("--core", gcore(job.pid, tmp_path))
    watcher = spawn(PROGRAM, "watch", "--no-crashes", "--stall", "300ms", "-f", "json", job.pid,
                    ready=False)
    for other in core, json.loads(watcher.read_line()):
        assert "queued in the executor" in other["findings"][-1]["text"]
        assert "blocked in render_page" in other["summary"][0]["text"]


def test_top_shows_the_root_blocker(spawn, screen):
    job = spawn(system_python(), HANGS / "threads" / "regex_holds_gil.py")
    screen.run(f"{PROGRAM} top {job.pid}").expect(r"http-0 \(\d+\) spinning in validate")


def test_top_does_not_call_a_native_event_loop_still(spawn, screen, build):
    job = spawn(system_python(), SCENES / "summarized.py", "native_loop",
                build("event_loop.c", "-shared", "-fPIC"))
    start = time.monotonic()
    screen.run(f"{PROGRAM} top {job.pid}").expect("on the move")
    while time.monotonic() < start + 4:
        assert not re.search(r"Still for [3-9]", screen.text())


def test_a_dump_of_the_first_release_gets_a_summary():
    again = json.loads(run("report", "-f", "json", TESTS / "data" / "dump-schema-1.json").stdout)
    saved = json.loads((TESTS / "data" / "dump-schema-1.json").read_text())
    assert [finding["kind"] for finding in again["findings"]] \
        == [finding["kind"] for finding in saved["findings"]]
    assert again["summary"][0]["state"] == "blocked"


def test_a_title_loses_its_padding(spawn, tmp_path):
    title = "worker: idle" + " " * 1000
    job = spawn("bash", "-c", f"echo ready; exec -a '{title}' {shutil.which('cat')}")
    await_syscall(job.pid, READ)
    assert dump(job.settle())["cmdline"] == ["worker: idle"]
