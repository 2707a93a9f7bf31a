"""Tests of how `top` treats the terminal, a command that it launches, and the end of the job."""
import os
import re
import signal
import time
import unicodedata
from pathlib import Path

import pytest

from support.jobs import PATIENCE, children_of, status_of, wait_for
from support.product import run
from support.terminals import Terminal
from support.tools import output_of, system_python

COUNTER = """
import itertools, os, sys, time
for count in itertools.count():
    print("\\033[2Jline", count, "x" * 500, file=sys.stderr if count % 2 else sys.stdout)
    os.pwrite(os.open("count", os.O_CREAT | os.O_WRONLY) if not count else 3, b"%9d" % count, 0)
    time.sleep(0.001)
"""


def counter(folder):
    (folder / "counter.py").write_text(COUNTER)
    return "--", system_python(), "counter.py"


def await_counting(folder, lines=500):
    """Waits until the command has printed more lines. 500 are more than a terminal buffers."""
    def count():
        return int((folder / "count").exists() and (folder / "count").read_text() or 0)
    first = count()
    wait_for(lambda: count() > first + lines, "the command writes on")


def test_without_a_terminal_top_suggests_dump_and_record(on_off, tmp_path):
    for target in [on_off.pid], ["--", "touch", tmp_path / "ran"]:
        message = run("top", *target, status=2).stderr
        assert "lwpstack dump" in message and "lwpstack record" in message
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("arguments, env, status, message", [
    (["1"], {"TERM": "dumb"}, 2, "cannot move its cursor"),
    (["1"], {"TERM": "no-such"}, 2, "does not know TERM=no-such"),
    ([], {}, 2, "give a PID"),
    (["2147483647"], {}, 1, "no such process"),
    (["--", "no-such-program"], {}, 127, "cannot run no-such-program"),
    (["--", "true"], {"TMPDIR": "/no/such"}, 1, "Set TMPDIR")])
def test_what_cannot_be_shown_gets_a_message_and_no_screen(arguments, env, status, message):
    with Terminal("top", *arguments, env=env) as terminal:
        terminal.expect(message)
        assert terminal.process.wait(PATIENCE) == status
        assert "\033" not in terminal.text


def test_every_view_survives_every_size(on_off, screen):
    on_off.ask()
    screen.start(on_off.pid)
    for keys in ["1"], ["2", "Enter"], ["3"], ["?"], ["x", "w"]:
        screen.press(*keys)
        for width, height in (1, 1), (200, 2), (2, 50), (161, 7):
            screen.resize(width, height)
            screen.press("Down", "Up").await_drawing()
        screen.resize(80, 24)
        screen.expect(r"\Apython3 .*\nCPU (.*\n){22}(Tab View| The arrows|Save the profile)")
    screen.press("Enter").expect("Saved")
    assert screen.press("q").status() == 0


def test_a_wide_terminal_has_the_stack_beside_the_list(on_off, screen):
    screen.start(on_off.pid).resize(200, 30)
    screen.expect(r"^ +TID .*│ Thread \d+")
    screen.expect(r"poll on_off.py:\d+ › .*│")


def columns(text):
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def test_wide_characters_line_up(on_off, screen):
    text = screen.start(on_off.pid).expect("日本語(.*\n)+Tab View").string
    starts = re.findall(r"^.\s*\d+ .*? S ", text, re.MULTILINE)
    assert len(starts) == 5 and len(set(map(columns, starts))) == 1


@pytest.mark.parametrize("env, arguments, colored", [
    ({}, [], True), ({"NO_COLOR": "1"}, [], False), ({}, ["--color", "never"], False),
    ({"TERM": "vt100"}, [], False)])
def test_colour_can_be_switched_off(on_off, env, arguments, colored):
    with Terminal("top", *arguments, on_off.pid, env=env) as terminal:
        terminal.expect("py ")
        terminal.type(b"3")
        terminal.expect("idle" if colored else "py idle")
        assert bool(re.search(r"\033\[(\d+;)*[34][1-6]m", terminal.text)) == colored


def test_the_c_locale_gets_ascii(on_off):
    with Terminal("top", on_off.pid, env={"LC_ALL": "C"}) as terminal:
        terminal.expect(r"(?s)\\u65e5.*6x")
        terminal.type(b"3")
        terminal.expect(r"\|idle")
        assert terminal.bytes.isascii()


def test_no_control_character_of_the_target_reaches_the_terminal(some_python):
    job = some_python.start("escape_codes.py").settle()
    with Terminal("top", "--frames", "python", job.pid) as terminal:
        terminal.expect(r'"b\\x1b\[2J\\x07"')
        for page in b"2", b"3jj":
            start = len(terminal.bytes)
            terminal.type(page)
            terminal.expect(r"(?s)Calls" if page == b"2" else "Zoom")
            wait_for(lambda: terminal.read() or b"\\u202e" in terminal.bytes[start:], "it shows")
        for sequence in b"\a", b"\033]", b"\x7f", b"\xc2\x9b", b"\xe2\x80\xae", b"\xff", b"\xfe":
            assert sequence not in terminal.bytes


@pytest.mark.parametrize("how, status", [
    ("q", 0), ("C-c", 0), (signal.SIGTERM, 0), (signal.SIGHUP, 0), (signal.SIGUSR1, 138),
    ("C-\\", 131), (signal.SIGABRT, 134)])
def test_the_terminal_is_restored(on_off, screen, how, status):
    before = screen.modes()
    screen.start(on_off.pid, prefix="ulimit -c 0;")
    assert all(old != new for old, new in zip(before, screen.modes()))
    screen.press(how) if isinstance(how, str) else os.kill(screen.pid, how)
    assert screen.status() == status
    assert screen.modes() == before and on_off.is_free()


@pytest.mark.parametrize("thread", ["drawing", "sampling"])
def test_the_terminal_is_restored_after_a_fault(on_off, screen, build, thread):
    before = screen.modes()
    screen.start(on_off.pid, prefix="ulimit -c 0; ASAN_OPTIONS=handle_segv=0")
    tids = sorted(map(int, os.listdir(f"/proc/{screen.pid}/task")))
    output_of(build("cause_fault.c"), tids[0 if thread == "drawing" else -1])
    assert screen.status() == 128 + signal.SIGSEGV
    assert screen.modes() == before
    wait_for(on_off.is_free, "the job is released")


def test_ctrl_z_gives_the_terminal_back_and_fg_takes_it_again(on_off, screen):
    before = screen.modes()
    on_off.ask()
    during = screen.start(on_off.pid).modes()
    for _ in range(2):
        screen.press("C-z").expect(r"Stopped.*\n(.*\n)*\$$")
        assert screen.modes() == before
        wait_for(on_off.is_free, "the job is let go")
        screen.run("clear; fg").expect("^Working")
        assert screen.modes() == during
    screen.press("Down").expect(r"TID.*\n .*\n>")


def test_top_in_the_background_leaves_the_command_running(screen, tmp_path):
    screen.start(*counter(tmp_path)).press("C-z").expect("Stopped")
    screen.run("bg")
    await_counting(tmp_path, 1000)
    screen.run("clear; jobs").expect("Running")
    screen.run("fg").expect(r"\[Threads\]")


def test_a_terminal_that_stops_reading_holds_neither_the_target_nor_the_sampling(lifecycle, screen):
    job = lifecycle("crowd", BUSY=1)
    screen.start(job.pid).press("C-s", "3")
    tracers = set()
    wait_for(lambda: tracers.update(children_of(screen.pid)) or len(tracers) > 5,
             "sampling has gone on past a redraw or two")
    job.assert_advances()
    assert "[Flame]" not in screen.text()
    screen.press("C-q").expect(r"\[Flame\]")


def test_top_can_be_ended_while_the_terminal_does_not_read(on_off, screen):
    before = screen.modes()
    screen.start(on_off.pid).press("C-s", "3")
    os.kill(screen.pid, signal.SIGTERM)
    wait_for(lambda: not children_of(screen.shell), "it has ended")
    screen.press("C-q")
    wait_for(lambda: screen.modes() == before, "the terminal is restored")


def test_a_command_writes_on_while_the_terminal_does_not_read(tmp_path):
    with Terminal("top", *counter(tmp_path), cwd=tmp_path, env={"TMPDIR": tmp_path}) as terminal:
        terminal.expect("Threads")
        terminal.type(b"4\x13")
        await_counting(tmp_path)
        terminal.type(b"\x11q")
        terminal.expect("lwpstack: the command runs on")
        printed = terminal.text.split("\033[?1049l")[-1]
        assert re.findall(r"\033\[2Jline (\d+) x{500}\r\n", printed)[:500] \
            == [str(number) for number in range(500)]


def test_a_commands_output_has_a_view_of_its_own(screen, tmp_path):
    screen.start(*counter(tmp_path)).expect(r"Output\*")
    await_counting(tmp_path, 50)
    assert "xxx" not in screen.expect(r"\Apython3 counter.py").string
    screen.press("4").expect(r"\Apython3 counter.py(.*\n)+line \d+ x+…\nTab View")
    screen.press("Home").expect("End follows")


def test_after_quitting_the_command_has_the_terminal(screen, tmp_path):
    screen.start("--", "sh", "-c", "echo before; read word; echo got $word; exit 3").press("q")
    screen.expect("^before\nlwpstack: the command runs on")
    screen.run("hello").expect("^hello\ngot hello")
    assert screen.status() == 3
    assert not list(tmp_path.iterdir())


def test_after_quitting_a_password_is_not_echoed(screen):
    before = screen.modes()
    screen.start("--", "bash", "-c", "read -sp Password: word; echo ${#word} letters")
    screen.press("4").expect("^Password:")
    screen.press("q").expect("runs on")
    assert "secret" not in screen.run("secret").expect("6 letters").string.split("Password:")[-1]
    assert screen.status() == 0 and screen.modes() == before


def test_top_says_how_to_kill_a_command_that_ignores_ctrl_c(screen):
    screen.start("--", "sh", "-c", "trap '' INT; exec sleep 600").expect(" sleep ")
    os.kill(int(screen.press("C-c").expect(r"kill -9 (\d+)")[1]), signal.SIGKILL)
    assert screen.status() == 137


def test_an_unknown_escape_sequence_counts_as_one_key(on_off, screen):
    screen.start(on_off.pid, prefix="TERM=xterm").press("End").expect(r"^>.* pool-\*")
    screen.press("\033[2;3q", "?").expect(r"\[Threads\](.*\n)+ The arrows")


@pytest.mark.parametrize("subcommand", [["top"], ["record", "-o", os.devnull]], ids=str)
def test_no_tracer_outlives_a_killed_lwpstack(lifecycle, subcommand):
    job = lifecycle("crowd", BUSY=1)
    for turn in range(12):
        with Terminal(*subcommand, job.pid) as terminal:
            seen = set()
            wait_for(lambda: seen.update(children_of(terminal.process.pid)) or seen, "it samples")
            time.sleep(turn * 0.02)
            seen.update(children_of(terminal.process.pid))
        wait_for(lambda: all(status_of(pid).get("State", "Z")[0] == "Z" for pid in seen),
                 "its tracers have ended")
    job.assert_advances()


def test_a_command_keeps_its_redirections(screen, tmp_path):
    (tmp_path / "in").write_text("fed\n")
    screen.start("--", "sh", "-c", "cat >&2; sleep 600", suffix="<in 2>errors")
    wait_for(lambda: (tmp_path / "errors").read_text() == "fed\n", "it has copied its input")
    screen.press("C-c").expect_no("Threads")
    assert screen.status() == 130


def test_a_command_and_its_output_outlive_a_killed_lwpstack(screen, tmp_path):
    screen.start(*counter(tmp_path))
    os.kill(screen.pid, signal.SIGKILL)
    try:
        await_counting(tmp_path)
        [kept] = tmp_path.glob("lwpstack-output.*")
        assert b"line 400 " in kept.read_bytes()
    finally:
        os.killpg(screen.pid, signal.SIGKILL)


def test_the_output_of_a_child_that_outlives_the_command_is_kept(screen, tmp_path):
    os.mkfifo(tmp_path / "gate")
    screen.launch("--", "sh", "-c", "cat gate &").expect("exited with status 0")
    screen.press("q").expect("go on writing to")
    assert screen.status() == 0
    (tmp_path / "gate").write_text("late")
    [kept] = tmp_path.glob("lwpstack-output.*")
    wait_for(lambda: kept.read_text() == "late", "the child's output is there")


@pytest.mark.parametrize("script, ending, status", [
    ("exit 5", "exited with status 5", 5), ("kill $$", r"died of signal 15 \(Terminated\)", 143)])
def test_the_end_of_a_command_is_shown_until_top_quits(screen, tmp_path, script, ending, status):
    os.mkfifo(tmp_path / "gate")
    screen.start("--", "sh", "-c", f"read a <gate; echo bye; {script}").expect("^Still")
    (tmp_path / "gate").write_text("\n")
    screen.expect(rf"^ Process \d+ {ending}\. This is the last picture(.*\n)+>.* sh ")
    screen.press("q").expect("^bye$")
    assert screen.status() == status


def test_a_paused_picture_is_not_called_the_last(on_off, screen):
    screen.start(on_off.pid).press("Space").expect("PAUSED")
    on_off.process.kill()
    screen.expect("died of signal 9 .* Space shows the last picture")


@pytest.mark.parametrize("reaped", [False, True])
def test_the_last_picture_of_a_process_stays_and_can_be_saved(on_off, screen, tmp_path, reaped):
    screen.start(on_off.pid).expect("^Still")
    os.kill(screen.pid, signal.SIGSTOP)
    # What is typed before the shell has taken the terminal back is not read as a line.
    screen.expect("Stopped")
    on_off.process.stdin.close()
    os.waitid(os.P_PID, on_off.pid, os.WEXITED | (0 if reaped else os.WNOWAIT))
    release = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    ending = "has ended" if reaped and release < (6, 15) else "exited with status 7"
    screen.run("fg").expect(rf"^ Process {on_off.pid} {ending}.*last picture(.*\n)+.* poller ")
    screen.press("d", "last.txt", "Enter").expect("Saved")
    assert '"poller"' in Path(tmp_path, "last.txt").read_text()
    screen.press("2").expect(r"\d\.\d\ds .* py ")
    assert screen.press("q").status() == 0
