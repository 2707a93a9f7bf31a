"""Tests of the messages and exit statuses that lwpstack gives when it cannot do what was asked."""
import json
import os
from pathlib import Path

import pytest

from support.jobs import status_of, wait_for
from support.privileges import AS_NOBODY, NOBODY, needs_root
from support.product import run

NO_SUCH_PID = int(Path("/proc/sys/kernel/pid_max").read_text()) + 1


def assert_one_message(result, cause, remedy):
    assert result.returncode == 1 and result.stdout == ""
    message, advice = result.stderr.splitlines()
    assert message.startswith("lwpstack: cannot read process ") and cause in message
    assert remedy in advice


@pytest.fixture
def start_as_nobody(spawn, build):
    return lambda scene: spawn(build("lifecycle.c", "-g", "-ldl"), scene, user=NOBODY, group=NOBODY)


def test_no_such_process():
    assert_one_message(run(NO_SUCH_PID, status=1), "no such process", "ps")


def test_a_zombie(spawn):
    job = spawn("true", ready=False)
    wait_for(lambda: status_of(job.pid)["State"][0] == "Z", "the job is a zombie")
    assert_one_message(run(job.pid, status=1), "it has exited", "parent")


def test_a_32_bit_target(spawn, build):
    job = spawn(build("tiny32.s", "-m32", "-nostdlib", "-static"))
    assert_one_message(run(job.pid, status=1), "32-bit", "gdb")


@needs_root
def test_another_users_process(lifecycle, run_limited):
    assert_one_message(run_limited(AS_NOBODY, lifecycle("crowd").pid),
                       "another user or group (user root)", "sudo")


@needs_root
def test_a_process_that_is_not_dumpable(start_as_nobody, run_limited):
    assert_one_message(run_limited(AS_NOBODY, start_as_nobody("not-dumpable").pid),
                       "not dumpable", "sudo")


@needs_root
def test_root_without_the_capability(start_as_nobody, run_limited):
    assert_one_message(run_limited(["--bounding-set=-sys_ptrace"], start_as_nobody("crowd").pid),
                       "CAP_SYS_PTRACE", "--cap-add=SYS_PTRACE")


@needs_root
def test_an_ordinary_user_reads_their_own_process(start_as_nobody, run_limited):
    result = run_limited(AS_NOBODY, start_as_nobody("crowd").settle().pid)
    assert (result.returncode, result.stderr) == (0, "")
    assert " await_line " in result.stdout


def test_the_other_processes_are_still_shown(lifecycle):
    job = lifecycle("crowd")
    report = json.loads(run("-f", "json", NO_SUCH_PID, job.pid, status=1).stdout)
    assert [process["pid"] for process in report["processes"]] == [job.pid]
    assert report["errors"] == [{"host": os.uname().nodename, "pid": NO_SUCH_PID,
                                 "kind": "no-process",
                                 "text": f"cannot read process {NO_SUCH_PID}: no such process"}]


@pytest.mark.parametrize("arguments, culprit", [
    ("", "no process"), ("dump", "no process"), ("frobnicate", "'frobnicate'"), ("0", "'0'"),
    ("12x", "'12x'"), ("99999999999", "'99999999999'"), ("-p", "'-p' needs a value"),
    ("--bogus PID", "'--bogus'"), ("-Z PID", "'-Z'"), ("--full PID", "--full-names"),
    ("--stop maybe PID", "safe, all, none"), ("--frames mix PID", "mixed, python, native, all"),
    ("--color red PID", "auto, always, never"), ("-f xml PID", "text, json, gdb"),
    ("--timeout soon PID", "'soon'"), ("--timeout -1 PID", "'-1'"), ("--timeout 0 PID", "'0'"),
    ("-o dump.svg PID", "dump.svg"), ("-f text -o job.lwps PID", "recording"),
])
def test_wrong_usage(arguments, culprit):
    result = run(*arguments.replace("PID", str(NO_SUCH_PID)).split(), status=2)
    assert result.stdout == ""
    assert result.stderr.startswith("lwpstack: ") and culprit in result.stderr


@pytest.mark.parametrize("path, reason", [("/dev/full", "No space left"),
                                          ("/no/such/folder/x.txt", "No such file")])
def test_output_that_cannot_be_written(lifecycle, path, reason):
    result = run("--no-lines", "-o", path, lifecycle("crowd").pid, status=1)
    assert result.stderr.startswith(f"lwpstack: cannot write {path}: {reason}")


@pytest.mark.parametrize("through_link", [False, True])
def test_a_failed_dump_keeps_the_earlier_file(tmp_path, through_link):
    (tmp_path / "dump.json").write_text("earlier")
    (tmp_path / "link.json").symlink_to("dump.json")
    run("-o", tmp_path / ("link.json" if through_link else "dump.json"), NO_SUCH_PID, status=1)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} \
        == {"dump.json": "earlier", "link.json": "earlier"}
