"""Tests that `watch` dumps a job when it crashes, and only then."""
import json
import os
import re
import signal
import stat

import pytest

from support.crashes import KINDS, LINE, MAIN_KINDS, allow_cores, check_crash
from support.jobs import PATIENCE, SCENES, descendants_of, status_of, wait_for
from support.privileges import needs_root
from support.processor import IS_ARM
from support.product import PROGRAM, functions, run, whole_dump
from support.tools import from_conda, marked_line, output_of, system_python, tool


def crash(job, watcher, folder):
    """Makes the job crash, waits until it and the watcher have ended, and returns the one dump."""
    job.process.stdin.write(b"\n")
    job.process.wait(PATIENCE)
    assert watcher.process.wait(PATIENCE) == 0, watcher.process.stderr.read()
    [path] = folder.glob("dump*")
    return json.loads(path.read_text())


def launched(faults, *arguments):
    return ["--", system_python(), SCENES / "crashes.py", faults, *arguments]


@pytest.mark.parametrize("kind", KINDS)
def test_a_crash_shows_its_python_line(some_python, faults, watch, tmp_path, kind):
    job = some_python.start("crashes.py", faults, kind).settle()
    process = check_crash(crash(job, watch(job), tmp_path), kind)
    assert job.process.returncode == -KINDS[kind][0]
    [parked] = [thread for thread in process["threads"] if thread["name"] == "parked"]
    assert parked["wait"]["kind"] == "python-lock" and parked["state"] == "S"


@pytest.mark.parametrize("kind", ["null", "overflow"])
def test_the_thread_that_faults_comes_first(python, faults, watch, tmp_path, kind):
    job = python.start("crashes.py", faults, kind, "thread")
    process = check_crash(crash(job, watch(job), tmp_path), kind)
    assert [thread["name"] for thread in process["threads"]] == ["trainer", "MainThread", "parked"]


@pytest.mark.parametrize("pool, line", [("openmp", "library.multiply()"),
                                        ("executor", "pool.submit(ctypes.string_at, 8).result()")])
def test_a_crash_in_a_pool_thread_quotes_the_line_that_started_the_work(spawn, build, watch,
                                                                        tmp_path, pool, line):
    job = spawn(system_python(), SCENES / "pool_crash.py",
                build("native_pool.c", "-fopenmp", "-shared", "-fPIC"), pool).settle()
    [finding] = crash(job, watch(job), tmp_path)["findings"]
    number = (SCENES / "pool_crash.py").read_text().splitlines().index(f"    {line}") + 1
    assert finding["threads"][0]["tid"] != job.pid
    assert re.search(rf"MainThread .* in {pool} \(pool_crash.py:{number}\).*\n  {re.escape(line)}",
                     finding["text"])


@pytest.mark.parametrize("kind", MAIN_KINDS)
def test_faulthandler_gives_one_dump_of_the_first_signal(spawn, faults, watch, tmp_path, kind):
    with open(tmp_path / "errors", "w+") as errors:
        job = spawn(system_python(), SCENES / "crashes.py", faults, kind, "faulthandler",
                    stderr=errors)
        process = check_crash(crash(job, watch(job), tmp_path), kind)
    assert "Fatal Python error" in (tmp_path / "errors").read_text()
    assert process["signal"]["final"] == KINDS[kind][0] == -job.process.returncode
    assert kind != "null" or functions(process["threads"][0])[0] == "null"


@pytest.mark.parametrize("how, final", [("return", signal.SIGSEGV), ("abort", signal.SIGABRT)])
def test_other_handlers_that_end_the_process(spawn, faults, watch, tmp_path, how, final):
    job = spawn(system_python(), SCENES / "crashes.py", faults, "null", f"handle_and_{how}")
    process = check_crash(crash(job, watch(job), tmp_path), "null")
    assert process["signal"]["final"] == final == -job.process.returncode


def test_an_overflow_that_leaves_no_room_for_its_handler(spawn, faults, watch, tmp_path):
    """faulthandler sets up an alternate signal stack for the main thread only."""
    job = spawn(system_python(), SCENES / "crashes.py", faults, "overflow", "faulthandler",
                "thread")
    check_crash(crash(job, watch(job), tmp_path), "overflow")


@pytest.mark.parametrize("last, dumps", [("getpid", 0), ("double_free", 1)])
def test_a_fault_that_is_survived_gives_no_dump(faults, tmp_path, last, dumps):
    result = run("watch", "-o", tmp_path / "dump.json", *launched(faults, last, "survive"),
                 input="\n", status=-signal.SIGABRT if dumps else 0)
    assert result.stdout == "ready\nsurvived 50\n" and len(list(tmp_path.iterdir())) == dumps
    if dumps:
        check_crash(json.loads((tmp_path / "dump.json").read_text()), last)


def test_julias_own_faults_give_no_dump(tmp_path):
    """Julia's threads fault on purpose, to stop at a safepoint for garbage collection."""
    script = """Threads.@threads for i in 1:2; for k in 1:2000
        i == 1 && k % 500 == 0 && GC.gc(false); sum(rand(1000)); GC.safepoint(); end; end
        f() = f() + 1; try f() catch error; print(typeof(error)); end"""
    result = run("watch", "--", from_conda("julia", "julia"), "--startup-file=no", "-t2", "-e",
                 script, env={"HOME": str(tmp_path)})
    assert result.stdout == "StackOverflowError" and "lwpstack" not in result.stderr


def test_the_core_is_still_written_and_says_the_same(spawn, faults, watch, tmp_path):
    job = allow_cores(spawn(system_python(), SCENES / "crashes.py", faults, "null", cwd=tmp_path))
    [watched] = crash(job.settle(), watch(job, "--no-source"), tmp_path)["processes"]
    [core] = tmp_path.glob("core*")
    [dead] = whole_dump("--core", core)["processes"]
    assert (dead["signal"], dead["threads"][0]) == (watched["signal"], watched["threads"][0])
    assert [thread["frames"] for thread in dead["threads"]] \
        == [thread["frames"] for thread in watched["threads"]]


def test_the_text_describes_a_crash(faults):
    text = run("watch", *launched(faults, "null", "thread"), input="\n",
               status=-signal.SIGSEGV).stdout
    line = marked_line("crashes.c", "null")
    assert re.search(r"\n\nCrash: trainer \((\d+)\) got SIGSEGV at address 0x8: a null pointer was "
                     rf"followed\n  in null \(crashes.c:{line}\), called from step "
                     rf'\(crashes.py:{LINE}\)\n  Try: .*\n\nSummary\n(  .*\n)+'
                     r'\nThread \1 "trainer"  crashed here\n +null ', text)


def test_a_workers_crash_is_dumped_only_with_subprocesses(faults, tmp_path):
    name = tmp_path / "%h-%p-%t.json"
    assert run("watch", "-o", name, *launched(faults, "double_free", "workers"),
               input="\n").stdout.endswith("0 0 0 0 0 6\n") and not list(tmp_path.iterdir())
    result = run("watch", "-s", "-o", name, *launched(faults, "double_free", "workers"), input="\n")
    [path] = tmp_path.iterdir()
    pid = check_crash(json.loads(path.read_text()), "double_free")["pid"]
    assert re.fullmatch(rf"{re.escape(os.uname().nodename)}-{pid}-\d{{10}}.json", path.name)
    assert result.stdout.endswith("0 0 0 0 0 6\n")
    assert f"lwpstack: the crash of process {pid} is in {path}\n" in result.stderr


def test_children_that_started_before_the_watch_are_watched(spawn, faults, watch, tmp_path):
    job = spawn("sh", "-c", '"$@"; echo $?', "sh", *launched(faults, "null")[1:])
    watcher = watch(job, "-s")
    [child] = job.children()
    wait_for(lambda: status_of(child)["TracerPid"] != "0", "the child is watched")
    assert check_crash(crash(job, watcher, tmp_path), "null")["pid"] == child
    assert job.read_line() == "139"


def test_no_dump_replaces_another_and_locals_are_private(faults, tmp_path):
    (tmp_path / "dump.txt").write_text("earlier")
    for _ in range(2):
        run("watch", "--locals", "-o", tmp_path / "dump.txt", *launched(faults, "null"), input="\n",
            status=-signal.SIGSEGV)
    assert (tmp_path / "dump.txt").read_text() == "earlier"
    for path in tmp_path / "dump.2.txt", tmp_path / "dump.3.txt":
        assert "batch = 17\n" in path.read_text() and stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_dump_that_cannot_be_saved_is_printed(faults):
    result = run("watch", "-o", "/dev/full", *launched(faults, "null"), input="\n",
                 status=-signal.SIGSEGV)
    assert "No space left" in result.stderr and "Crash: MainThread" in result.stderr


def test_a_signal_from_outside_names_its_sender(spawn, watch, tmp_path):
    job = spawn(system_python(), SCENES / "hangs.py", "rlocks").settle()
    watcher = watch(job)
    job.process.send_signal(signal.SIGABRT)
    assert watcher.process.wait(PATIENCE) == 0
    crashed, deadlock = json.loads((tmp_path / "dump.json").read_text())["findings"]
    assert f"got SIGABRT: process {os.getpid()} sent it" in crashed["text"]
    assert (deadlock["kind"], deadlock["inferred"]) == ("deadlock", True)
    assert run("report", tmp_path / "dump.json").stdout.count("\nCrash: MainThread") == 1


@pytest.mark.parametrize("script, status", [
    ("exit 7", 7), ("kill -TERM $$", -signal.SIGTERM), ("trap '' SEGV; kill -SEGV $$; exit 3", 3)])
def test_any_other_end_gives_no_dump(script, status):
    result = run("watch", "--", "sh", "-c", script, status=status)
    assert (result.stdout, result.stderr) == ("", "")


def test_a_crash_at_the_very_start():
    for _ in range(20):
        assert "got SIGBUS" in run("watch", "--no-lines", "--", "sh", "-c", "kill -BUS $$",
                                   status=-signal.SIGBUS).stdout


def test_a_crash_after_an_exec_by_another_thread(spawn, faults, watch, tmp_path):
    job = spawn(system_python(), SCENES / "signalled.py", "exec_in_thread",
                *launched(faults, "null")[1:])
    watcher = watch(job)
    assert job.ask() == "ready"
    check_crash(crash(job, watcher, tmp_path), "null")


@needs_root
@pytest.mark.parametrize("kind", ["null", "double_free"])
def test_the_first_process_of_a_container_still_dies(spawn, faults, tmp_path, kind):
    """PID 1 of a namespace ignores its own SIGABRT, so abort() goes on to a fault or a trap."""
    job = spawn(PROGRAM, "watch", "-s", "-o", tmp_path / "dump.json", "--", tool("unshare"),
                "--pid", "--fork", *launched(faults, kind)[1:])
    job.process.stdin.write(b"\n")
    assert job.process.wait(PATIENCE) \
        == -(signal.SIGTRAP if IS_ARM and kind == "double_free" else signal.SIGSEGV)
    [process] = json.loads((tmp_path / "dump.json").read_text())["processes"]
    assert process["inner_pid"] == 1 and kind in functions(process["threads"][0])


def test_a_crash_goes_on_if_the_watcher_is_killed_while_it_holds(spawn, faults, watch):
    job = spawn(system_python(), SCENES / "crashes.py", faults, "null")
    watcher = watch(job)
    watcher.process.send_signal(signal.SIGSTOP)
    job.process.send_signal(signal.SIGABRT)
    wait_for(lambda: job.states() == {"t"}, "it is held")
    for pid in descendants_of(watcher.pid):
        os.kill(pid, signal.SIGKILL)
    assert job.process.wait(PATIENCE) == -signal.SIGABRT


def test_abrt_has_the_addresses_that_binutils_has(faults):
    report = json.loads(run("watch", "-f", "abrt", "--", "/usr/bin/python3",
                            *launched(faults, "null", "thread")[2:], input="\n",
                            status=-signal.SIGSEGV).stdout.split("\n", 1)[1])
    program = os.path.realpath("/usr/bin/python3")
    assert (report["signal"], report["executable"]) == (signal.SIGSEGV, program)
    assert [thread.get("crash_thread") for thread in report["stacktrace"]] == [True, None, None]
    top = report["stacktrace"][0]["frames"][0]
    assert (top["function_name"], top["file_name"]) == ("null", str(faults))
    assert f"Build ID: {top['build_id']}\n" in output_of("readelf", "-n", faults)
    assert output_of("addr2line", "-e", faults, hex(top["build_id_offset"])).endswith(
        f"crashes.c:{marked_line('crashes.c', 'null')}\n")
    # Debian's Python is not position-independent, so its load address is the one in its file.
    root = report["stacktrace"][1]["frames"][-1]
    start = re.search(r"LOAD +\S+ (\S+)", output_of("readelf", "-lW", program))[1]
    assert root["address"] - root["build_id_offset"] == int(start, 16) != 0


@pytest.mark.parametrize("arguments, status, words", [
    ([], 2, "nothing to watch"), (["--stall", "0", "1"], 2, "bad --stall"),
    (["--no-crashes", "1"], 2, "--no-crashes needs --stall"),
    (["--no-crashes", "--stall", "1s", "4194305"], 1, "no such process"),
    (["-f", "folded", "1"], 2, "bad --format"), (["4194305"], 1, "no such process"),
    (["-o", "/absent/%p.txt", "--", "true"], 1, "cannot write /absent/%p.txt: No such file"),
    (["-o", "/tmp", "--", "true"], 1, "it is a folder"),
    (["--", "absent-program"], 127, "cannot run")])
def test_wrong_use(arguments, status, words):
    assert words in run("watch", *arguments, status=status).stderr


def test_a_second_watch_is_refused(spawn, watch):
    job = spawn("sh", "-c", "echo ready; read line")
    watch(job)
    tracer = status_of(job.pid)["TracerPid"]
    assert f"is traced by lwp-watcher ({tracer})" in run("watch", job.pid, status=1).stderr
