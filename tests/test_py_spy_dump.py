"""`py-spy dump`, with the real py-spy as the source of the expected output."""
import json
import os
import re
import subprocess

import pytest

from support.jobs import SCENES, SPINS
from support.privileges import AS_NOBODY, needs_root
from support.product import PROGRAM
from support.py_spy import ours, real, start_parked, verdict_in, without_verdict
from support.tools import find_python, output_of, system_python, tool

VERSIONS = ["2.7", "3.8", "3.11", "3.13"]


@pytest.fixture
def parked(spawn, tmp_path):
    return lambda version="3.13": start_parked(spawn, find_python(version), tmp_path).settle()


def both(job, *arguments):
    expected = real("dump", "--pid", job.pid, *arguments).stdout
    return expected, ours("dump", "--pid", job.settle().pid, *arguments).stdout


@pytest.mark.parametrize("version", VERSIONS)
def test_the_text_is_py_spys_with_a_verdict_added(parked, version):
    job = parked(version)
    for arguments in [], ["--full-filenames"]:
        expected, text = both(job, *arguments)
        assert len(re.findall("^Thread", expected, re.MULTILINE)) == len(job.tids()) - 1
        assert "save (shop/orders/store.py:7)" in expected or arguments
        assert "Not listed below: 1 native thread" in verdict_in(text)
        text = without_verdict(text)
        if version == "2.7":
            # There py-spy does not read the names of threads.
            text, names = re.subn(r'(?m)^(Thread .*\)): ".*"$', r"\1", text)
            assert names == 3
        assert text == expected


@pytest.mark.parametrize("version", VERSIONS)
def test_the_json_is_py_spys(parked, version):
    expected, threads = map(json.loads, both(parked(version), "--json"))
    for thread in threads if version == "2.7" else []:
        thread["thread_name"] = None
    assert threads == expected and len(threads) == 4


@pytest.mark.parametrize("version", ["2.7", "3.13"])
def test_locals_have_py_spys_names_addresses_and_kinds(parked, version):
    def without_values(text):
        return [[{**variable, "repr": None} for variable in frame["locals"]]
                for thread in json.loads(text) for frame in thread["frames"]]

    job = parked(version)
    expected, text = both(job, "--json", "--locals")
    assert without_values(text) == without_values(expected)
    text = ours("dump", "-p", job.pid, "-l").stdout
    assert re.search(r"    save .*\n {8}Arguments:\n {12}self: <.*\n {12}order: 7\n"
                     r" {12}note: 'x+…'\n {8}Locals:\n {12}rest: \('more',\)\n"
                     r" {12}total: 42\n", text)
    assert f"note: '{'x' * 200}'\n" in ours("dump", "-p", job.pid, "-ll").stdout


def test_native_frames_lie_among_the_same_python_frames(parked):
    def python_part(threads):
        return [[(frame["name"], frame["line"]) for frame in thread["frames"]
                 if not frame["module"]] for thread in threads]

    job = parked()
    expected, threads = map(json.loads, both(job, "--json", "--native"))
    assert python_part(threads) == python_part(expected)
    assert {tuple(frame) for thread in threads for frame in thread["frames"]} \
        == {tuple(expected[0]["frames"][0])}
    for flags in ["--native"], ["--native", "--nonblocking"]:
        text = ours("dump", "-p", job.pid, *flags).stdout
        assert len(re.findall(r"\(libc\.so\.6\)\n(?:    .*\n)*?    lock_PyThread_acquire_lock .*\n"
                              r"    park \(common\.py:\d+\)\n", text)) == 4


def test_a_thread_with_a_state_and_no_frames_is_listed(spawn):
    job = spawn(find_python("3.13"), "-c", "import _thread, time; "
                "_thread.start_new_thread(time.sleep, (999,)); print('ready', flush=True); input()")
    expected, text = both(job.settle())
    assert without_verdict(text) == expected and text.endswith(f"Thread {job.tids()[1]} (idle)\n")


def test_nonblocking_calls_no_ptrace_and_marks_what_it_lacks(spawn, tmp_path):
    job = spawn(system_python(), "-c", SPINS).await_spin()
    trace = [tool("strace"), "-f", "-o", tmp_path / "calls", "-e", "trace=ptrace,perf_event_open",
             "-e", "inject=perf_event_open:error=EACCES"]
    text = ours("dump", "-p", job.pid, "--nonblocking", "--native", prefix=trace,
                env={"ASAN_OPTIONS": "detect_leaks=0"}).stdout
    assert "PTRACE_" not in (tmp_path / "calls").read_text()
    assert text.endswith(f"Thread {job.pid} (active+gil)\n    <module> (<string>:2)\n"
                         "    [incomplete stack] (the thread was running, and was not stopped)\n")


def test_subprocesses_follow_their_parent_and_those_without_python_are_left_out(spawn):
    child = "import os; os.write(1, b'ready\\n'); os.read(0, 1)"
    job = spawn(system_python(), "-c", "import subprocess, sys; subprocess.Popen(['sleep', '99']); "
                "subprocess.call([sys.executable, '-c', sys.argv[1]])", child).await_hang()
    pid = job.child_named("python3")
    parent, second = without_verdict(ours("dump", "-s", "-p", job.pid).stdout).split("-" * 80)
    assert parent.startswith(f"Process {job.pid}: ")
    assert re.match(rf"\nProcess {pid}: .*\nPython v3.*\nParent Process {job.pid}: .*\n\n"
                    rf"Thread {pid} \(idle\)\n    <module> \(<string>:1\)\n$", second)
    threads = json.loads(ours("dump", "-sj", "-p", job.pid).stdout)
    assert [thread["pid"] for thread in threads] == [job.pid, pid]


def test_a_core_gives_the_same_threads(parked, tmp_path):
    job = parked()
    expected = json.loads(real("dump", "--json", "-p", job.pid).stdout)
    output_of("gcore", "-o", tmp_path / "core", job.settle().pid, stderr=subprocess.DEVNULL)
    assert json.loads(ours("dump", "--json", "--core", tmp_path / f"core.{job.pid}").stdout) \
        == expected


@needs_root
def test_packages_are_looked_for_in_the_jobs_own_folders(spawn, tmp_path):
    """Only in the job's mount namespace is the folder a package."""
    job = spawn(tool("unshare"), "--mount", "sh", "-ec", f"""
        mount -t tmpfs none {tmp_path}; cd {tmp_path}; mkdir app; touch app/__init__.py
        echo 'print("ready", flush=True); input()' >app/main.py
        exec {system_python()} -c 'import app.main'""").settle()
    assert "\n    <module> (app/main.py:1)\n" in ours("dump", "-p", job.pid).stdout


@pytest.fixture
def ask_watchdog(spawn, tmp_path):
    """Has scenes/watchdog.py run a dump of itself. A gate holds lwpstack until the job waits."""
    def ask(scene, way, flags):
        os.mkfifo(tmp_path / "gate")
        (tmp_path / "py-spy").write_text(f'read line <{tmp_path}/gate; exec {PROGRAM} py-spy "$@"')
        job = spawn(system_python(), SCENES / "watchdog.py", scene)
        job.process.stdin.write(f"{way} sh {tmp_path}/py-spy dump {flags}\n".encode())
        with open(tmp_path / "gate", "w"):
            job.await_hang()
        return json.loads(job.read_line())
    return ask


@pytest.mark.parametrize("way", ["by_pipe", "by_shell", "by_file"])
def test_a_job_that_runs_it_on_itself_gets_its_deadlock_named(ask_watchdog, way):
    text = ask_watchdog("hung", way, "--native")
    verdict = verdict_in(text)
    assert re.match(r"Deadlock.*reader \(\d+\) and writer \(\d+\) wait for each other", verdict)
    assert "in cross [watchdog.py:" in verdict and verdict.count("Try: ") == 1
    assert text.index("lwpstack|") < text.index("\nThread ") > text.rindex("lwpstack|")
    # Not even a parser that looks for frames and threads anywhere finds one in the verdict.
    assert not re.search(r"\(\S+:\d+\)|Thread \d", verdict)


@pytest.mark.parametrize("way", ["by_pipe", "by_shell", "by_file"])
@pytest.mark.parametrize("flags", ["", "--subprocesses --nonblocking"])
def test_waiting_for_lwpstack_is_no_trouble_of_the_job(ask_watchdog, way, flags):
    text = ask_watchdog("healthy", way, flags)
    assert re.match(r"Summary\n  \d threads? idle", verdict_in(text)), text
    assert f"\n    {way} (watchdog.py:" in text


def first_verdict_line(job):
    return next(line for line in iter(job.read_line, None) if line.startswith("lwpstack|"))


WAITS_FOR_NOBODY = """
import os, queue, subprocess, sys, threading
def dump(command):
    print(subprocess.run([*command, str(os.getpid())], capture_output=True, text=True).stdout)
def main():
    queue.Queue().get()
threading.Thread(target=dump, args=[sys.argv[1:]]).start()
main()
"""


def test_a_watchdog_that_reads_its_pipe_does_not_hide_that_nobody_can_act(spawn, tmp_path):
    os.mkfifo(tmp_path / "gate")
    job = spawn(system_python(), "-uc", WAITS_FOR_NOBODY, "sh", "-c",
                f'read line <{tmp_path}/gate; exec {PROGRAM} py-spy dump -p "$0"', ready=False)
    with open(tmp_path / "gate", "w"):
        job.await_hang(job.pid)
    assert first_verdict_line(job).startswith("lwpstack| Nobody to wake it: MainThread")


WORKER = """
import os, subprocess, sys, threading
def dump():
    subprocess.call(["sh", "-c", 'read line; exec "$0" py-spy dump -s -p "$1"', sys.argv[1],
                     str(os.getppid())], stdout=2)
threading.Thread(target=dump).start()
os.write(2, b"ready\\n")
os.write(1, bytes(1 << 20))
"""


def test_a_worker_that_runs_it_on_its_launcher_is_not_taken_for_lwpstack(spawn):
    job = spawn(system_python(), "-c", "import subprocess, sys; subprocess.Popen(sys.argv[1:], "
                "stdout=subprocess.PIPE, stderr=sys.stdout).wait()", system_python(), "-c", WORKER,
                PROGRAM).await_hang()
    job.process.stdin.write(b"\n")
    assert re.match(r"lwpstack\| Deadlock.* wait for each other", first_verdict_line(job))


@needs_root
def test_a_refusal_has_the_word_permission(parked, run_limited):
    job = parked()
    for arguments in ["dump"], ["record", "-d", "1", "-o", "/dev/null"]:
        result = run_limited(AS_NOBODY, "py-spy", *arguments, "-p", job.pid)
        assert result.returncode == 1 and "permission" in result.stderr and not result.stdout
