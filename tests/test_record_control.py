"""Tests of how `record` starts and ends, and that a command it launches behaves as it would
alone."""
import json
import os
import re
import resource
import signal
import subprocess
import time
from datetime import datetime

import pytest

from support.jobs import PATIENCE, await_syscall, wait_for
from support.processor import READ, WRITE
from support.product import command, run
from support.recordings import (folded, last_tick, names_in, parse_folded, read_lines, recording,
                                samples_in)
from support.terminals import Terminal
from support.tools import output_of

NO_SUCH_PID = 2**31 - 1


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job.lwps"


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP],
                         ids=lambda sent: sent.name)
def test_a_signal_ends_the_recording_cleanly(lifecycle, path, sent):
    job = lifecycle("crowd", BUSY=1)
    # If the tests run under nohup, lwpstack would inherit an ignored SIGHUP and leave it so.
    with recording(path, job.pid, end_with=sent,
                   preexec_fn=lambda: signal.signal(sent, signal.SIG_DFL)) as recorder:
        pass
    assert recorder.messages == "" and read_lines(path)[-1]["end"]
    assert "spin" in names_in(folded(path))
    job.assert_advances()


def test_nohup_is_respected(lifecycle, path):
    with recording(path, lifecycle("crowd").pid,
                   preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)) as recorder:
        recorder.send_signal(signal.SIGHUP)
        before = last_tick(path)
        wait_for(lambda: last_tick(path) > before + 150, "it goes on")


@pytest.mark.parametrize("interval", ["10ms", "2h"])
def test_the_targets_death_ends_the_recording_cleanly(lifecycle, path, interval):
    job = lifecycle("crowd")
    with recording(path, "-i", interval, job.pid) as recorder:
        job.process.kill()
        recorder.wait(PATIENCE)
    assert read_lines(path)[-1]["end"]
    assert "answer" in names_in(folded(path))


@pytest.mark.parametrize("name", ["job.lwps", "job.lwps.gz"])
def test_after_sigkill_what_was_flushed_can_be_read(lifecycle, tmp_path, name):
    job, path = lifecycle("crowd", BUSY=1), tmp_path / name
    with recording(path, job.pid, end_with=signal.SIGKILL, status=-signal.SIGKILL):
        wait_for(lambda: last_tick(path) >= 120, "a second is recorded")
    assert path.read_bytes().startswith(b"\x1f\x8b") == name.endswith(".gz")
    result = run("report", "-f", "folded", path, status=1)
    assert "the recording has no end" in result.stderr
    lost = max(line.get("lost", 0) for line in read_lines(path))
    assert samples_in(parse_folded(result.stdout), "spin") >= 120 - lost
    job.assert_advances()


def test_after_a_full_disk_what_was_written_can_be_read(some_python, path):
    job = some_python.start("two_chains.py")
    limit = 400_000
    result = run("record", "--no-lines", "-r", 1000, "-o", path, job.pid, status=1,
                 preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    assert result.stderr.startswith(f"lwpstack: cannot write {path}: File too large\n")
    assert path.stat().st_size == limit
    assert "left_1" in names_in(folded(path, status=1))


@pytest.mark.parametrize("name", ["job.lwps", "job.svg", "job.txt"])
def test_a_file_is_overwritten_only_with_force_and_a_target(lifecycle, tmp_path, name):
    job, path = lifecycle("crowd"), tmp_path / name
    path.write_text("precious" * 10000)
    assert "--force" in run("record", "-d", "0.1", "-o", path, job.pid, status=1).stderr
    run("record", "--force", "-o", path, NO_SUCH_PID, status=1)
    run("record", "--force", "-o", path, "--", "/no/such/program", status=127)
    assert path.read_text() == "precious" * 10000
    run("record", "--no-lines", "--force", "-d", "0.1", "-o", path, job.pid)
    assert "precious" not in path.read_text() and "answer" in path.read_text()
    assert os.listdir(tmp_path) == [name]


def test_one_bad_pid_does_not_stop_the_others(lifecycle, path):
    result = run("record", "-d", "0.1", "-o", path, NO_SUCH_PID, lifecycle("crowd").pid, status=1)
    assert "no such process" in result.stderr
    assert "answer" in names_in(folded(path))


@pytest.mark.parametrize("words, status", [
    (["true"], 0), (["sh", "-c", "sleep 0.1; exit 42"], 42),
    (["sh", "-c", "kill -TERM $$"], -signal.SIGTERM), (["/no/such/program"], 127), (["/"], 126)])
def test_the_exit_status_is_the_commands(path, words, status):
    run("record", "-o", path, "--", *words, status=status)
    assert path.exists() == (status not in (126, 127))


@pytest.mark.parametrize("probe", [["grep", "^Sig[BI]", "/proc/self/status"],
                                   ["ls", "/proc/self/fd"], ["cat", "/proc/self/limits"]])
@pytest.mark.parametrize("name", ["job.lwps", "job.svg"])
def test_the_command_starts_as_it_would_alone(tmp_path, probe, name):
    def unusual():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 400))

    assert run("record", "-o", tmp_path / name, "--", *probe, preexec_fn=unusual).stdout \
        == output_of(*probe, preexec_fn=unusual)


def test_the_command_outlives_the_duration(path):
    with recording(path, "-d", "0.1", "--", "sh", "-c", "read line; exit 5", stdin=subprocess.PIPE,
                   status=5) as recorder:
        wait_for(lambda: "end" in read_lines(path)[-1], "the recording has ended")
        recorder.stdin.write("\n")
        recorder.stdin.flush()
        recorder.wait(PATIENCE)


def test_sigterm_reaches_the_command_and_the_file_is_whole(path):
    with recording(path, "--", "sleep", "1000", end_with=signal.SIGTERM, status=-signal.SIGTERM):
        pass
    assert read_lines(path)[-1]["end"]


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to lwpstack", "to the group"])
def test_the_command_gets_a_signal_once(spawn, path, send):
    script = ('trap "echo caught" TERM; trap "echo done; exit" USR1; echo ready; '
              'while :; do read line; done')
    job = spawn(*command("record", "-o", path, "--", "sh", "-c", script))
    shell = job.child_named("sh")
    # If a signal comes just before the shell reads, its trap does not run until the read is over.
    await_syscall(shell, READ)
    send(job.pid, signal.SIGTERM)
    assert job.read_line() == "caught"
    wait_for(lambda: any("end" in line for line in read_lines(path)), "the recording has ended")
    await_syscall(shell, READ)
    os.kill(job.pid, signal.SIGUSR1)
    assert job.read_line() == "done"


def test_a_signal_ends_lwpstack_while_its_output_is_blocked(spawn, lifecycle):
    target = lifecycle("crowd", IDLE=300, BUSY=1)
    job = spawn(*command("record", "-f", "json", "-i", "10ms", target.pid), ready=False,
                stderr=subprocess.DEVNULL)
    await_syscall(job.pid, WRITE)
    target.assert_advances()
    os.kill(job.pid, signal.SIGTERM)
    assert job.process.wait(PATIENCE) == 1


def test_a_terminal_is_told_of_children_that_are_left_out(path):
    with Terminal("record", "-o", path, "--", "sh", "-c", "cat; true") as terminal:
        terminal.expect("child processes, which only -s records")
        terminal.type(b"\x04")
        assert terminal.process.wait(PATIENCE) == 0


def test_the_command_keeps_its_terminal_and_gets_ctrl_c_once(path):
    script = ('trap "echo caught" INT; echo asking; read name </dev/tty; echo "hello $name"; '
              'until read last; do :; done; exit 3')
    with Terminal("record", "-o", path, "--", "sh", "-c", script) as terminal:
        terminal.expect("asking")
        terminal.type(b"world\n")
        terminal.expect("hello world")
        terminal.type(b"\x03")
        terminal.expect(r"recorded .* ticks")
        terminal.expect("caught")
        terminal.type(b"\n")
        assert terminal.process.wait(PATIENCE) == 3
        terminal.expect("caught")
        assert terminal.text.count("caught") == 1
    assert read_lines(path)[-1]["end"]


def test_a_terminal_gets_progress_and_a_summary(lifecycle, path):
    with Terminal("record", "-o", path, lifecycle("crowd", IDLE=2).pid) as terminal:
        terminal.expect(r"Recording: .*, 3 threads, \d+ ticks, \d+ late")
        terminal.type(b"\x03")
        ticks, late = terminal.expect(r"recorded .*: (\d+) ticks, (\d+) late; \d+ kB in ").groups()
        terminal.expect("See it with: lwpstack report ")
        assert terminal.process.wait(PATIENCE) == 0
    assert int(ticks) + int(late) == last_tick(path)


@pytest.mark.parametrize("name, start", [
    ("p.svg", b"<?xml"), ("p.folded", b"_start"), ("p.pb.gz", b"\x1f\x8b"),
    ("p.speedscope.json", b'{"$schema"'), ("p.trace.json", b'{"displayTimeUnit"')])
def test_a_report_format_can_be_written_directly(lifecycle, tmp_path, name, start):
    run("record", "--no-lines", "-d", "0.2", "-o", tmp_path / name, lifecycle("crowd").settle().pid)
    assert os.listdir(tmp_path) == [name]
    assert (tmp_path / name).read_bytes().startswith(start)


def test_a_direct_report_takes_the_filters(lifecycle):
    job = lifecycle("crowd", IDLE=2, BUSY=1).pid
    counts = parse_folded(run("record", "-d", "0.5", "-f", "folded", "--mode", "cpu", job).stdout)
    assert "spin" in names_in(counts) and samples_in(counts, "idle") < samples_in(counts, "spin")


def test_text_gives_a_timestamped_dump_each_interval(spawn, some_python):
    job = some_python.start("sized.py", 3, 1).settle()
    watcher = spawn(*command("record", "-f", "text", "-i", "50ms", job.pid), ready=False)
    stamps = []
    while len(stamps) < 3:
        if (line := watcher.read_line()).startswith("At "):
            stamps.append(re.fullmatch(r"At (.* [-+]\d\d:\d\d), .* recording", line)[1])
            assert watcher.read_line().startswith(f"Process {job.pid} ")
    assert stamps == sorted(set(stamps))


def test_a_late_dump_is_not_followed_by_another_at_once(spawn, lifecycle):
    """lwpstack is suspended past the times of two dumps, so both are overdue when it resumes."""
    interval = 0.4
    recorder = spawn(*command("record", "--no-lines", "-f", "json", "-i", interval,
                              lifecycle("crowd").settle().pid), ready=False)

    def time_of_next_dump():
        [process] = json.loads(recorder.read_line())["processes"]
        return datetime.strptime(process["time"], "%Y-%m-%dT%H:%M:%S.%f%z").timestamp()

    times = [time_of_next_dump(), time_of_next_dump()]
    os.killpg(recorder.pid, signal.SIGSTOP)
    wait_for(lambda: time.time() > times[-1] + 2.25 * interval, "two dumps are overdue")
    os.killpg(recorder.pid, signal.SIGCONT)
    times += [time_of_next_dump(), time_of_next_dump()]
    # Timestamps are in whole milliseconds.
    assert min(later - earlier for earlier, later in zip(times, times[1:])) > interval / 2 - 0.002


def test_json_gives_a_dump_on_each_line(lifecycle):
    job = lifecycle("crowd", IDLE=1)
    lines = run("record", "-f", "json", "-i", "100ms", "-d", "0.5", job.pid).stdout.splitlines()
    assert 1 <= len(lines) <= 5
    assert all(len(json.loads(line)["processes"][0]["threads"]) == 2 for line in lines)


@pytest.mark.parametrize("arguments, culprit", [
    ("-o x.lwps", "nothing to record"), ("PID", "-o NAME.lwps"), ("-o x.lwps sleep 1", "put --"),
    ("-o x.lwps PID -- true", "not both"), ("-o x.lwps -r 0 PID", "'0'"),
    ("-o x.lwps -r fast PID", "'fast'"), ("-o x.lwps -r 1e9 PID", "'1e9'"),
    ("-o x.lwps -r nan PID", "'nan'"), ("-o x.lwps -r 5 -i 1s PID", "not both"),
    ("-o x.lwps -d never PID", "'never'"), ("-o x.lwps --mode cpu PID", "lwpstack report"),
    ("-o x.lwps --thread 5 PID", "lwpstack report"), ("-f png PID", "flamegraph"),
])
def test_wrong_usage(tmp_path, arguments, culprit):
    words = arguments.replace("PID", str(NO_SUCH_PID)).split()
    assert culprit in run("record", *words, status=2, cwd=tmp_path).stderr
    assert os.listdir(tmp_path) == []
