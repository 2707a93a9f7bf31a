"""Tests of programs that embed Python or bundle it: thread states that another thread runs, several
copies of libpython, interpreters with no symbols, and PyInstaller."""
import json
import re
import shutil
import socket
import subprocess

import pytest

from support.crashes import gcore
from support.jobs import SCENES, await_cpu_use, await_syscall, wait_for
from support.processor import READ
from support.product import (among, by_name, dump, is_certain, python_frames,
                             python_functions, run, whole_dump)
from support.pythons import ROWS, chosen, home_of, libpython_of, stub_flags
from support.recordings import read_lines, read_samples, record_ticks, stacks_of
from support.tools import SYSTEM_PYTHON, from_conda, output_of, tool

# The package of 3.15 has no libpython.
WITH_LIBRARY = chosen([row for row in ROWS if row != "3.15"])
# One version for each way in which a thread state points into the native stack, or does not.
KINDS = chosen(["2.7", "3.4", "3.9", "3.10", "3.11", "3.14"])


def sleeper(name):
    """Code that needs no extension module, and sleeps in `name`, called from C code."""
    return (f"import posix\ndef {name}(item):\n    posix.read(posix.pipe()[0], 1)\n"
            f"def call_{name}():\n    sorted([1], key={name})\ncall_{name}()\n")


def frames_of_sleeper(name):
    return [[name, "<string>", 3], [f"call_{name}", "<string>", 5], ["<module>", "<string>", 6]]


def await_start(job):
    """The code answers a byte of input, as its own line could otherwise come before "ready"."""
    job.process.stdin.write(b"\n")
    assert job.read_line() == "started"


@pytest.fixture
def embed(spawn, build):
    """Starts embedder.c. A version among the arguments stands for its library and its home."""
    def started(mode, *words):
        expanded = [part for word in words for part in
                    ([libpython_of(word), home_of(word)] if word in ROWS else [word])]
        return spawn(build("embedder.c", "-ldl"), mode, *expanded, env={"PYTHON_GIL": 1})
    return started


@pytest.mark.parametrize("mode", ["lend", "lend-sub"])
@pytest.mark.parametrize("version", WITH_LIBRARY)
def test_a_borrowed_state_is_shown_on_the_thread_that_runs_it(embed, version, mode):
    job = embed(mode, version, sleeper("first"), sleeper("second")).settle()
    for stop in "safe", "none":
        threads = by_name(dump(job, "--stop", stop))
        assert {name: python_frames(thread) for name, thread in threads.items()} == {
            "embedder": [], "runs-0": frames_of_sleeper("first"),
            "runs-1": frames_of_sleeper("second")}
        assert stop == "none" or all(map(is_certain, threads.values()))


@pytest.mark.parametrize("version", KINDS)
def test_a_borrowed_state_in_a_core_and_while_it_holds_the_gil(embed, version, tmp_path):
    """The loop is in one native call, as 2.7 lets go of the GIL after every 100 instructions."""
    job = embed("lend", version, "def spin():\n    any(iter(int, 1))\nspin()\n")
    tid = job.tid_of("runs-0")
    await_cpu_use(tid)
    [core] = whole_dump("--core", gcore(job.pid, tmp_path))["processes"]
    for process in dump(job), dump(job, "--stop", "none"), core:
        assert {thread["tid"]: (python_functions(thread), thread.get("gil"))
                for thread in process["threads"]} \
            == {job.pid: ([], None), tid: (["spin", "<module>"], "holds")}
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("version", KINDS)
def test_states_that_pass_between_threads_are_sampled_on_the_right_one(embed, version, tmp_path):
    code = "def work{0}():\n    for i in range(20000):\n        i + 1\nwork{0}()\n"
    job = embed("rotate", version, *(code.format(number) for number in range(3)))
    tids = [job.tid_of(f"runs-{number}") for number in range(3)]
    path = record_ticks(tmp_path / "a.lwps", 300, "-r", 500, job.pid)
    tid_of = {line["thread"]: line["tid"] for line in read_lines(path) if "thread" in line}
    seen = {tid: set() for tid in tid_of.values()}
    for sample, frames in read_samples(path):
        is_marked = "a" in sample[2] or "python" in (sample[3] if sample[3:] else {})
        if not is_marked:
            seen[tid_of[sample[0]]] |= {frame["function"] for frame in frames
                                        if frame["kind"] == "python"} - {"<module>"}
    assert seen == {job.pid: set(), **{tid: {f"work{n}"} for n, tid in enumerate(tids)}}


@pytest.mark.parametrize("version", KINDS)
def test_a_second_capture_has_the_threads_that_have_started_since_the_first(embed, version):
    """At least two short-lived threads exist at any time."""
    code = """import posix, time
try:
    import _thread as thread
except ImportError:
    import thread
def request():
    time.sleep(0.01)
    thread.start_new_thread(request, ())
for _ in range(3):
    thread.start_new_thread(request, ())
posix.write(1, posix.read(0, 1) and b"started\\n")
posix.read(posix.pipe()[0], 1)
"""
    job = embed("lend", version, code)
    await_start(job)
    assert sum("request" in python_functions(thread) for thread in dump(job)["threads"]) >= 1


@pytest.mark.parametrize("version", chosen(["3.8", "3.7", "3.4"]))
def test_a_thread_that_looks_at_anothers_frames_does_not_get_them(embed, version, tmp_path):
    job = embed("lend", version, """import faulthandler, posix, threading, time
log = open("/dev/null", "w")
def monitor():
    while 1:
        faulthandler.dump_traceback(log)
        time.sleep(0.005)
threading.Thread(target=monitor, name="monitor").start()
posix.write(1, posix.read(0, 1) and b"started\\n")
time.sleep(999)
""")
    await_start(job)
    path = record_ticks(tmp_path / "a.lwps", 200, "-r", 200, job.pid)
    with_module = {sample[0] for sample, frames in read_samples(path)
                   if any(frame.get("function") == "<module>" for frame in frames)}
    assert len(with_module) == 1


def test_uwsgi_with_two_applications(spawn, tmp_path):
    for name in "shop", "blog":
        (tmp_path / f"{name}.py").write_text(
            f"import time\ndef application(environ, start):\n    {name}_view()\n"
            f"def {name}_view():\n    open('{name}', 'w').close()\n    time.sleep(999)\n")
    job = spawn(tool("uwsgi"), "--plugin", "python3", "--http-socket", "socket", "--threads", 4,
                "--manage-script-name", "--mount", "/shop=shop.py", "--mount", "/blog=blog.py",
                "--disable-logging", cwd=tmp_path, ready=False, stderr=subprocess.DEVNULL)
    wait_for((tmp_path / "socket").exists, "uWSGI listens")
    job.settle()
    with socket.socket(socket.AF_UNIX) as shop, socket.socket(socket.AF_UNIX) as blog:
        for client, name in (shop, "shop"), (blog, "blog"):
            client.connect(str(tmp_path / "socket"))
            client.sendall(f"GET /{name} HTTP/1.0\r\n\r\n".encode())
            wait_for((tmp_path / name).exists, "the view runs")
        threads = dump(job.settle())["threads"]
    assert sorted(map(python_functions, threads)) \
        == [[], [], ["blog_view", "application"], ["shop_view", "application"]]
    assert all(map(is_certain, threads))


@pytest.mark.parametrize("mode", ["copies", "namespaces"])
@pytest.mark.parametrize("idle, code", [("3.13", "-"), ("3.9", "-"), ("3.13", "")])
def test_an_idle_libpython_does_not_hide_the_one_in_use(embed, mode, idle, code):
    used = "2.7", sleeper("inner")
    for words in [*used, idle, code], [idle, code, *used]:
        process = whole_dump(embed(mode, *words).settle().pid)["processes"][0]
        assert process["python"]["version"].startswith("2.7.")
        assert ("warnings" in process) == (code == "")
        assert list(map(python_frames, process["threads"])) == [[], frames_of_sleeper("inner")]


@pytest.mark.parametrize("renamed", [False, True])
def test_two_libpythons_in_use_both_have_their_frames(embed, tmp_path, renamed):
    second = shutil.copy(libpython_of("3.12"), tmp_path / "plugin.so") if renamed \
        else libpython_of("3.12")
    job = embed("copies", "2.7", sleeper("old"), second, home_of("3.12"), sleeper("new")).settle()
    result = run("-f", "json", "--no-lines", job.pid)
    threads = by_name(json.loads(result.stdout)["processes"][0])
    assert python_frames(threads["runs-0"]) == frames_of_sleeper("old")
    assert python_frames(threads["runs-1"]) == frames_of_sleeper("new")
    order = ["new", "builtin_sorted", "call_new", "run_code"]
    assert among(threads["runs-1"], order) == order and all(map(is_certain, threads.values()))
    assert re.fullmatch(r"lwpstack: process \d+ runs another Python in .*only the frames.*\n",
                        result.stderr)
    path = record_ticks(tmp_path / "a.lwps", 3, job.pid)
    assert {"old", "new"} <= {frame.get("function") for stack in stacks_of(path) for frame in stack}


def without_symbols(program, copy):
    """Strips a copy of the program, and erases the names of the interpreter's exported symbols."""
    output_of("objcopy", "--strip-all", "-R", ".note.gnu.build-id", "-R", ".gnu_debuglink", program,
              copy, stderr=subprocess.DEVNULL)
    [(offset, size)] = re.findall(r"\.dynsym +DYNSYM +\w+ (\w+) (\w+)",
                                  output_of("readelf", "-SW", copy))
    data = bytearray(copy.read_bytes())
    listing = output_of("readelf", "-W", "--dyn-syms", copy)
    names = [line.split()[7:] for line in listing.split("\n")[3:]]
    for at, name in zip(range(int(offset, 16), int(offset, 16) + int(size, 16), 24), names):
        if name and "Py" in name[0]:
            data[at:at + 4] = bytes(4)
    copy.write_bytes(data)
    return copy


@pytest.mark.parametrize("version", chosen(ROWS))
def test_an_interpreter_with_no_symbols_at_all(spawn, build, tmp_path, version):
    home = home_of(version)
    if version in ("2.7", "3.4", "3.5"):
        [archive] = home.glob("lib/python?.?/config*/libpython*.a")
        program = build("python_stub.c", *stub_flags(version), "-no-pie", "-s",
                        "-fno-lto", archive, "-lm", "-ldl", "-lutil")
    else:
        program = without_symbols(home / "bin" / "python", tmp_path / "python")
    assert "Py" not in output_of("nm", "-D", program)
    job = spawn(program, "-S", "-c", sleeper("inner"), ready=False,
                env={"PYTHONHOME": home, "LD_LIBRARY_PATH": home / "lib"})
    await_syscall(job.settle().pid, READ)
    result = run("-f", "json", "--no-lines", job.pid)
    [process] = json.loads(result.stdout)["processes"]
    [thread] = process["threads"]
    assert process["python"]["version"].startswith(version.rstrip("t") + ".")
    assert python_frames(thread)[:3] == frames_of_sleeper("inner") and is_certain(thread)
    assert among(thread, ["inner", "sorted", "call_inner"]) == ["inner", "sorted", "call_inner"]
    assert ("the GIL's holder and waiters are unknown" in result.stderr) \
        == (version in ("2.7", "3.4", "3.5", "3.6"))


def test_a_launched_interpreter_with_no_symbols_is_found_once_it_starts(tmp_path):
    program = without_symbols(SYSTEM_PYTHON, tmp_path / "python")
    code = "import time\ndef nap():\n    time.sleep(1.5)\nnap()"
    assert "nap (<string>" in run("record", "-f", "folded", "--", program, "-S", "-c", code,
                                  env={"PYTHONHOME": "/usr"}).stdout


def test_pypy_gets_a_message(spawn):
    job = spawn(tool("pypy3"), "-c", "print('ready', flush=True); input()")
    result = run("--no-lines", job.settle().pid)
    assert "has native frames only: it runs PyPy" in result.stderr
    assert "libpypy3" in result.stdout


def test_a_pyinstaller_bundle_has_the_waits_of_its_script(spawn, tmp_path):
    python = from_conda("python-frozen", "python")
    output_of(python, "-m", "PyInstaller", "--log-level", "ERROR", "--exclude-module", "setuptools",
              SCENES / "bundled.py", cwd=tmp_path, env={"PATH": "/usr/bin", "HOME": str(tmp_path)})

    def verdict(*command):
        whole = whole_dump(spawn(*command).await_hang().pid)
        [process] = whole["processes"]
        names = {thread["tid"]: thread["name"] for thread in process["threads"]}
        assert whole["findings"] == []
        return process, {
            thread["name"]: (thread["wait"].get("role", thread["wait"]["kind"]),
                             thread["wait"].get("object"),
                             names.get(thread["wait"].get("owner", {}).get("tid")),
                             [frame["function"] for frame in thread["frames"] if frame.get("own")])
            for thread in process["threads"]}

    process, frozen = verdict(tmp_path / "dist" / "bundled" / "bundled")
    assert "threading.py" in [frame[1] for frame in python_frames(by_name(process)["getter"])]
    assert frozen == verdict(python, SCENES / "bundled.py")[1]
    assert [frozen[name][:3] for name in ("getter", "watcher", "wanter")] == [
        ("python-queue", "jobs", None), ("python-event", "done", None),
        ("python-lock", "lock", "holder")]
    assert frozen["client"][0] == "connection-pool" and frozen["client"][3] == ["client"]
    shutil.rmtree(tmp_path)
