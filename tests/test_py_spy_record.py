"""`py-spy record` and `py-spy top`, compared with the real py-spy and run by its real callers."""
import json
import os
import re
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from support.jobs import (PATIENCE, SCENES, await_cpu_use, await_syscall, is_blocked, status_of,
                          wait_for)
from support.processor import PAUSE
from support.privileges import NOBODY, needs_root
from support.product import PROGRAM, command
from support.py_spy import ours, raw_counts, real, start_parked
from support.recordings import read_lines
from support.tools import find_python, from_conda, output_of, system_python


@pytest.fixture
def parked(spawn, tmp_path):
    return lambda version="3.13": start_parked(spawn, find_python(version), tmp_path).settle()


@pytest.fixture
def spinning(spawn, tmp_path):
    job = start_parked(spawn, find_python("3.13"), tmp_path, "spin")
    wait_for(lambda: len(job.tids()) == 6 and all(map(is_blocked, job.tids()[:-1])),
             "all threads but the last are parked")
    await_cpu_use(job.tids()[-1])
    return job


def record_both(job, folder, *arguments):
    """py-spy takes only whole seconds."""
    real("record", "-p", job.pid, "-d", 1, "-r", 20, "-o", folder / "real", *arguments)
    ours("record", "-p", job.settle().pid, "-d", 0.1, "-o", folder / "ours", *arguments)
    return folder / "real", folder / "ours"


@pytest.mark.parametrize("version, flags", [
    ("2.7", ""), ("2.7", "--function"), ("3.8", "--threads"), ("3.13", "--threads --function"),
    ("3.13", "--subprocesses --nolineno"), ("3.13", "--full-filenames --nonblocking")])
def test_raw_has_py_spys_stacks(parked, tmp_path, version, flags):
    expected, counts = map(raw_counts, record_both(parked(version), tmp_path, "-f", "raw", "--idle",
                                                   *flags.split()))
    assert set(counts) == set(expected) and len(counts) == 4
    assert len(set(counts.values())) == 1


def test_speedscope_has_py_spys_keys_threads_and_frames(parked, tmp_path):
    def stacks(whole):
        frames = whole["shared"]["frames"]
        return {profile["name"]: [frames[index] for index in profile["samples"][-1]]
                for profile in whole["profiles"]}

    expected, whole = (json.loads(path.read_text()) for path in
                       record_both(parked(), tmp_path, "-f", "speedscope", "-i"))
    assert stacks(whole) == stacks(expected) and whole.keys() == expected.keys()
    profile = whole["profiles"][0]
    assert profile.keys() == expected["profiles"][0].keys()
    assert profile["weights"] == [0.01] * len(profile["samples"])
    assert profile["endValue"] == pytest.approx(sum(profile["weights"]))


def test_chrometrace_has_py_spys_events(parked, tmp_path):
    def slices(path):
        return {(event["ph"], event["name"], event["pid"], *event["args"].items())
                for event in json.loads(path.read_text()) if event["ph"] != "M"}

    expected, events = map(slices, record_both(parked(), tmp_path, "-f", "chrometrace", "-i"))
    assert events == expected and len(events) > 10


def test_the_default_is_a_flame_graph_of_active_threads(spinning, tmp_path):
    (tmp_path / "out").mkdir()
    said = ours("record", "-p", spinning.pid, "-d", 0.3, cwd=tmp_path / "out").stdout
    [path] = (tmp_path / "out").iterdir()
    assert re.fullmatch(rf"{spinning.pid}-\d{{4}}-\d\d-\d\dT\d\d:\d\d:\d\dZ\.svg", path.name)
    titles = [title.text for title in ElementTree.parse(path).iterfind(".//{*}title")]
    assert any(re.match(r"spin \(parked.py:\d+\)", title) for title in titles)
    assert not any("save" in title for title in titles)
    assert f"'{path.name}'. Samples: {re.match('all: ([0-9]+)', titles[0])[1]} " in said


def test_a_job_that_only_waits_gives_an_empty_graph_that_says_so(parked, tmp_path):
    result = ours("record", "-p", parked().pid, "-d", 0.1, "-o", tmp_path / "a.svg")
    assert "Samples: 0 " in result.stdout and "--idle" in result.stderr
    assert "No sample counts" in "".join(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())


def test_gil_counts_a_sleeper_only_with_idle(spawn, tmp_path):
    job = spawn(system_python(), "-c", "import ctypes; print('ready', flush=True); "
                "ctypes.PyDLL(None).pause()")
    await_syscall(job.pid, PAUSE)
    for flags, stacks in (["-g"], []), (["-gi"], ["<module> (<string>:1)"]):
        ours("record", "-p", job.pid, "-d", 0.1, "-f", "raw", "-o", tmp_path / "a", *flags)
        assert list(raw_counts(tmp_path / "a")) == stacks


@pytest.mark.parametrize("name", ["a.svg", "a.lwps", "a.gz", "a.zip", "100%p", "-"])
def test_the_format_wins_over_the_name_and_an_old_file_is_replaced(parked, tmp_path, name):
    job = parked()
    (tmp_path / name).write_text("old")
    ours("record", "-p", job.pid, "-d", 0.05, "-i", "-f", "RAW", "-o", name, cwd=tmp_path)
    assert len(raw_counts(tmp_path / name)) == 4
    assert {path.name for path in tmp_path.iterdir()} == {name, "shop"}


def test_a_caller_that_has_the_file_open_reads_the_profile(parked, tmp_path):
    with open(tmp_path / "a", "w+") as opened:
        ours("record", "-p", parked().pid, "-d", 0.05, "-i", "-f", "raw", "-o", opened.name)
        assert len(opened.readlines()) == 4


def test_closed_standard_streams_do_not_end_up_in_the_file(parked, tmp_path):
    ours("record", "-p", parked().pid, "-d", 0.05, "-i", "-f", "speedscope", "-o", tmp_path / "a",
         preexec_fn=lambda: os.closerange(0, 3))
    assert len(json.loads((tmp_path / "a").read_text())["profiles"]) == 4


def test_sigint_gives_a_whole_file_and_status_0(spawn, spinning, tmp_path):
    """These are the options of dask-pyspy."""
    recorder = spawn(*command("py-spy", "record", "--pid", spinning.pid, "--format", "speedscope",
                              "--rate", 50, "--function", "--gil", "--threads", "--idle",
                              "--nonblocking", "--output", tmp_path / "a.json"), ready=False)
    assert "Sampling at 50 Hz" in recorder.read_line()
    recorder.process.send_signal(signal.SIGINT)
    assert recorder.process.wait(PATIENCE) == 0
    whole = json.loads((tmp_path / "a.json").read_text())
    [profile] = whole["profiles"]
    stack = [whole["shared"]["frames"][index] for index in profile["samples"][0]]
    first_line = (SCENES / "parked.py").read_text().splitlines().index("def spin():") + 1
    assert stack[0]["name"] == f"thread ({spinning.tids()[-1]}): spin"
    assert (stack[-1]["name"], stack[-1]["line"]) == ("spin", first_line)


def test_a_commands_child_is_under_it_and_is_recorded_after_it_has_exited(spawn, tmp_path):
    def await_line(number):
        wait_for(lambda: any(line.get("file") == "<string>" and line.get("line") == number
                             for path in tmp_path.glob("*.lwps.gz") for line in read_lines(path)),
                 "the child is sampled")

    line = f"exec 3<&0; {system_python()} -c 'input()\ninput()' <&3 & wait"
    recorder = spawn(*command("py-spy", "record", "-si", "-f", "raw", "-o", tmp_path / "a", "--",
                              "sh", "-c", line), ready=False)
    await_line(1)
    shell = recorder.child_named("sh")
    os.kill(shell, signal.SIGKILL)
    wait_for(lambda: not status_of(shell), "lwpstack has seen the command exit")
    recorder.process.stdin.write(b"\n")
    await_line(2)
    recorder.process.stdin.write(b"\n")
    assert recorder.process.wait(PATIENCE) == 0
    assert any(re.fullmatch(rf'process {shell}:"sh -c .* wait";process \d+:".*python3 -c input.*";'
                            r"<module> \(<string>:1\)", stack)
               for stack in raw_counts(tmp_path / "a"))


def test_a_command_that_outlasts_the_duration_is_not_killed(spawn, tmp_path):
    recorder = spawn(*command("py-spy", "record", "-d", 2, "-i", "-o", tmp_path / "a.svg", "--",
                              system_python(), "-c", "print('got', input(), flush=True)"),
                     ready=False, stderr=subprocess.PIPE)
    recorder.process.wait(PATIENCE)
    pid = next(match[1] for line in recorder.process.stderr
               if (match := re.search(rb"runs on, as process (\d+)", line)))
    assert status_of(int(pid))["State"][0] in "RSD"
    recorder.process.stdin.write(b"it\n")
    wait_for(lambda: recorder.read_line() == "got it", "the command goes on")


@needs_root
def test_under_sudo_a_command_runs_as_the_user(tmp_path):
    environment = {**os.environ, "SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}
    said = ours("record", "-o", tmp_path / "a.svg", "--", "cat", "/proc/self/status",
                env=environment, status=1).stdout
    assert re.search(rf"\nUid:(\t{NOBODY}){{4}}\nGid:(\t{NOBODY}){{4}}\n.*\nGroups:\s*\n", said)


RAY_CLIENT = """
import asyncio, json, sys
from ray.dashboard.modules.reporter.profile_manager import CpuProfilingManager
manager, pid = CpuProfilingManager(sys.argv[1]), int(sys.argv[2])
async def main():
    calls = [manager.trace_dump(pid), manager.trace_dump(pid, native=True),
             manager.cpu_profile(pid, duration=1, native=True),
             manager.cpu_profile(pid, format="raw", duration=0.3),
             manager.cpu_profile(pid, format="speedscope", duration=0.3)]
    results = [await call for call in calls]
    print(json.dumps(results, default=bytes.decode))
asyncio.run(main())
"""


def test_rays_own_code_gets_a_dump_and_each_profile(spinning, tmp_path):
    (tmp_path / "py-spy").symlink_to(PROGRAM)
    results = json.loads(output_of(from_conda("python-ml", "python"), "-c", RAY_CLIENT, tmp_path,
                                   spinning.pid, env={"PATH": tmp_path}))
    assert [ok for ok, _ in results] == [True] * 5, results
    plain, native, graph, raw, speedscope = (text for _, text in results)
    assert "lwpstack| Summary\n" in plain and '(active+gil): "spin"\n    spin (parked.py:' in plain
    assert "(libc.so.6)" in native and "(libc.so.6)" not in plain
    assert "spin (parked.py:" in "".join(ElementTree.fromstring(graph).itertext())
    assert re.search(r";spin \(parked.py:\d+\) \d+$", raw, re.MULTILINE)
    assert json.loads(speedscope)["profiles"][0]["name"].endswith('"spin"')


def test_top_opens_on_the_active_functions_and_closes_with_the_job(spinning, screen):
    screen.run(f"{PROGRAM} py-spy top --pid {spinning.pid} --gil --delay 0.2 --rate 50")
    screen.expect(r"\[Functions\]")
    screen.expect(r"100\.0 .*py spin ")
    assert "save" not in screen.text()
    spinning.close()
    assert screen.status() == 0


def test_top_refuses_a_process_without_python(spawn, screen):
    screen.run(f"{PROGRAM} py-spy top --pid {spawn('sh', '-c', 'echo ready; read line').pid}")
    screen.expect("found no Python")
    assert screen.status() == 1
