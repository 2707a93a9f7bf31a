"""Tests of old kernels, seccomp filters, hidepid and gVisor. Only gVisor is the real thing; the
tests in guests/ run on real kernels of Debian."""
import errno
import json
import os
import shutil
import subprocess

import pytest

from support.jobs import PATIENCE, SCENES, await_syscall, wait_for
from support.processor import EPOLL_WAIT, PTRACE, WAITID, WRITE
from support.privileges import AS_NOBODY, NOBODY, needs_root
from support.product import (PROGRAM, among, by_name, dump, functions, is_certain, python_frames,
                             python_functions, run, whole_dump)
from support.stalls import await_dump, kinds
from support.tools import SYSTEM_PYTHON, system_python, tool

WALL = 0x40000000
VERDICTS = {"EPERM": f"SECCOMP_RET_ERRNO|{errno.EPERM}",
            "ENOSYS": f"SECCOMP_RET_ERRNO|{errno.ENOSYS}", "kill": "SECCOMP_RET_KILL_PROCESS"}


@pytest.fixture
def imitating(build):
    """The words before lwpstack that make /proc look as on another kernel."""
    library = build("old_kernel.c", "-shared", "-fPIC")
    return lambda how, *more: ["env", f"LD_PRELOAD={library}", f"OLD_KERNEL={how}",
                               "ASAN_OPTIONS=verify_asan_link_order=0", *more]


@pytest.fixture
def old_waitid(build):
    return build("forbid_reads.c", f"-DCALL={WAITID}", f"-DFLAGS={WALL}",
                 f"-DVERDICT=SECCOMP_RET_ERRNO|{errno.EINVAL}")


@pytest.mark.parametrize("verdict", VERDICTS)
def test_memory_is_read_where_process_vm_readv_is_refused(some_python, build, verdict):
    job = some_python.start("frame_kinds.py").settle()
    prefix = [build("forbid_reads.c", f"-DVERDICT={VERDICTS[verdict]}")]
    [filtered] = whole_dump("--locals", job.pid, prefix=prefix)["processes"]
    assert [thread["frames"] for thread in filtered["threads"]] \
        == [thread["frames"] for thread in dump(job.settle(), "--locals")["threads"]]


def test_an_exec_after_vfork_is_followed_without_process_vm_readv(build):
    """The child's memory file goes on showing its parent's memory. The FIFO keeps the child from
    its exec for long enough to be opened."""
    code = """import os, subprocess, sys, tempfile
with tempfile.TemporaryDirectory() as folder:
    os.mkfifo(folder + "/gate")
    subprocess.Popen(["sh", "-c", "sleep 0.7; : >$0/gate", folder])
    child = "import time\\ndef in_child():\\n    time.sleep(1)\\nin_child()"
    os.waitpid(os.posix_spawn(sys.executable, ["python", "-c", child], os.environ, file_actions=[
        (os.POSIX_SPAWN_OPEN, 9, folder + "/gate", os.O_RDONLY, 0)]), 0)"""
    assert "in_child" in run("record", "-s", "--no-lines", "-f", "folded", "--", SYSTEM_PYTHON,
                             "-c", code, prefix=[build("forbid_reads.c")]).stdout


def test_a_sleeper_whose_call_is_hidden_is_not_running_and_is_not_stopped(spawn, imitating):
    code = "import os\nos.write(1, b'ready\\n')\ndef send():\n" \
        "    print(os.write(os.pipe()[1], bytes(1 << 20)), flush=True)\nsend()"
    job = spawn(system_python(), "-c", code)
    await_syscall(job.settle().pid, WRITE)
    result = run("-f", "json", job.pid, prefix=imitating("no-syscall"))
    [thread] = json.loads(result.stdout)["processes"][0]["threads"]
    assert (thread["state"], python_functions(thread)) == ("S", ["send", "<module>"])
    assert "/proc does not show" in thread["truncated"]["native"] and "--stop all" in result.stderr
    assert "send" not in run("record", "-d", "300ms", "--mode", "cpu", "-f", "folded", job.pid,
                             prefix=imitating("no-syscall"), status=None).stdout
    await_syscall(job.pid, WRITE)


def test_a_deadlock_is_found_with_stop_all_where_calls_are_hidden(locks, imitating):
    job = locks("opposite").await_hang()
    whole = whole_dump("--stop", "all", job.pid, prefix=imitating("no-syscall"))
    assert kinds(whole) == ["deadlock"] and all(map(is_certain, whole["processes"][0]["threads"]))


def test_healthy_contention_is_not_accused_where_calls_are_hidden(locks, imitating):
    job = locks("contention")
    for stop in ["safe", "all"] * 15:
        assert whole_dump("--stop", stop, job.pid, prefix=imitating("no-syscall"))["findings"] == []


@pytest.mark.parametrize("error", [-136, -128, -120, -16, -8, 8, 16, 32])
def test_a_stale_stack_pointer_gives_no_wrong_stack(spawn, build, imitating, error):
    job = spawn(build("stale_frames.c"))
    await_syscall(job.pid, EPOLL_WAIT)
    [thread] = whole_dump(job.pid, prefix=imitating("stale-sp", f"SP_ERROR={error}"))[
        "processes"][0]["threads"]
    assert functions(thread) == functions(dump(job)["threads"][0])
    assert all(frame.get("guessed") for frame in thread["frames"][1:])


def test_an_old_kernels_sleepers_are_stopped_where_that_is_harmless(locks, imitating):
    job = locks("opposite").await_hang()
    for prefix in imitating("stale-sp", "SP_ERROR=-64"), [tool("setarch"), "--uname-2.6"]:
        whole = whole_dump(job.await_hang().pid, prefix=prefix)
        threads = whole["processes"][0]["threads"][1:]
        assert kinds(whole) == ["deadlock"] and all(map(is_certain, threads)), threads
        assert {thread["read"] for thread in threads} == {"stopped"}


@needs_root
@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_a_container_without_nspid_has_no_orphaned_lock(spawn, build, imitating, compiler):
    program = build("locks.c", "-g", compiler=tool(compiler))
    outer = spawn("unshare", "--pid", "--fork", "--mount-proc", program, "kinds").await_hang()
    [pid] = outer.children()
    whole, plain = whole_dump(pid, prefix=imitating("no-nspid")), whole_dump(pid)
    waits = [{name: thread["wait"].get("owner") for name, thread in
              by_name(found["processes"][0]).items()} for found in (whole, plain)]
    assert whole["findings"] == [] and waits[0] == waits[1]
    assert compiler != "gcc" or waits[0]["deserter"]["tid"] == pid


@pytest.mark.parametrize("kind", ["null", "abort_in_thread"])
def test_watch_works_where_waitid_refuses_threads(spawn, faults, old_waitid, tmp_path, kind):
    job = spawn(system_python(), SCENES / "crashes.py", faults, kind, cwd=tmp_path)
    watcher = spawn(old_waitid, PROGRAM, "watch", "--no-lines", "-o", tmp_path / "dump.json",
                    job.pid, ready=False)
    wait_for(job.is_traced, "it is watched")
    assert dump(job)["threads"]
    job.process.stdin.write(b"\n")
    assert kinds(await_dump(tmp_path / "dump.json")) == ["crash"]
    assert watcher.process.wait(PATIENCE) == 0 and job.process.wait(PATIENCE) < 0


def test_watch_passes_signals_on_where_waitid_refuses_threads(old_waitid):
    script = "trap 'echo caught' USR1; for i in 1 2 3; do kill -USR1 $$; /bin/true; done; exit 7"
    assert run("watch", "-s", "--", "sh", "-c", script, prefix=[old_waitid], status=7).stdout \
        == "caught\n" * 3


@needs_root
@pytest.mark.parametrize("hidepid", [0, 2])
def test_a_pipe_that_hidden_processes_may_hold_proves_no_deadlock(spawn, run_limited, public_folder,
                                                                  hidepid):
    """Two processes read from each other, alone with lwpstack in a PID namespace."""
    code = """import os
(a, b), (c, d) = os.pipe(), os.pipe()
mine, other, unused = (a, d, (b, c)) if os.fork() else (c, b, (a, d))
list(map(os.close, unused))
mine == a and os.write(1, b"ready\\n")
os.read(mine, 1)"""
    outer = spawn("unshare", "--pid", "--fork", "--mount", "sh", "-c",
                  f'mount -t proc -o hidepid={hidepid} proc /proc && exec "$@"', "sh", "setpriv",
                  *AS_NOBODY, SYSTEM_PYTHON, "-c", code, cwd=public_folder).await_hang()
    result = run_limited(["nsenter", "-a", "-t", str(outer.children()[0]), "-S", str(NOBODY), "-G",
                          str(NOBODY)], "-s", "--no-lines", "-f", "json", 1)
    [finding] = json.loads(result.stdout)["findings"]
    assert (finding["kind"], finding.get("inferred", False)) == ("deadlock", bool(hidepid))


@pytest.fixture
def without_ptrace(build):
    """LeakSanitizer needs ptrace too."""
    return ["env", "ASAN_OPTIONS=detect_leaks=0", build("forbid_reads.c", f"-DCALL={PTRACE}")]


@pytest.mark.parametrize("name", ["a.lwps", "a.lwps.gz", "a.svg", "a.json"])
def test_a_recording_of_nothing_fails_and_leaves_no_file(on_off, without_ptrace, tmp_path, name):
    words = "record", "--stop", "all", "--force", "-o", tmp_path / name, on_off.pid
    result = run(*words, prefix=without_ptrace, status=1)
    assert "a security policy forbids it" in result.stderr
    assert "nothing was recorded" in result.stderr and not list(tmp_path.iterdir())
    (tmp_path / name).write_text("an earlier recording")
    run(*words, prefix=without_ptrace, status=1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["an earlier recording"]


def test_a_command_that_cannot_be_recorded_is_announced_before_it_starts(without_ptrace, tmp_path):
    result = run("record", "-o", tmp_path / "a.lwps", "--", "sh", "-c", "echo started >&2; exit 5",
                 prefix=without_ptrace, status=5)
    assert "a security policy forbids it" in result.stderr and not list(tmp_path.iterdir())
    assert result.stderr.endswith("but it is not sampled\nstarted\n")


@needs_root
def test_an_undumpable_lwpstack_records_a_command(public_folder):
    """A program that its user may not read is undumpable, as is one that setcap has marked."""
    program = shutil.copy(PROGRAM, public_folder / "unreadable")
    os.chmod(program, 0o711)
    result = subprocess.run(["setpriv", *AS_NOBODY, "env", "ASAN_OPTIONS=detect_leaks=0", program,
                             "record", "-f", "folded", "--", "sleep", "1"],
                            capture_output=True, text=True)
    assert "nanosleep" in result.stdout and "cannot" not in result.stderr


@needs_root
def test_under_gvisor(build, tmp_path):
    static = shutil.copy(f"{PROGRAM}-static", tmp_path)
    result = subprocess.run(
        ["unshare", "-n", tool("runsc"), "--root", tmp_path / "state", "--network=none",
         "--ignore-cgroups", "do", SYSTEM_PYTHON, "-B", SCENES / "sandboxed.py", static,
         shutil.copy(build("locks.c", "-g"), tmp_path)],
        capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stderr
    seen = json.loads(result.stdout)
    threads = by_name(seen["safe"]["processes"][0])
    assert {name: (thread["state"], python_functions(thread)[0])
            for name, thread in threads.items() if name != "MainThread"} \
        == {"writer": ("S", "write_much"), "locker": ("S", "park")}
    assert seen["safe"]["findings"] == [] and not seen["write_was_cut"]
    stopped = by_name(seen["all"]["processes"][0])["locker"]
    assert python_frames(stopped) == python_frames(threads["locker"]) and is_certain(stopped)
    assert among(stopped, ["park", "_PyEval_EvalFrameDefault"])[0] == "park"
    assert "write_much" in seen["wall"] and "write_much" not in seen["cpu"]
    assert "spin" in seen["cpu"]
    assert kinds(seen["deadlock"]) == ["deadlock"]
    assert "inner_pid" not in seen["safe"]["processes"][0]
    assert "cannot watch for crashes" in result.stderr and kinds(seen["stall"])[0] == "stall"
