"""Tests of each of Yama's settings. The last cannot be undone, so its test comes last of all."""
import fcntl
import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from support.guests import set_sysctl, set_yama
from support.jobs import TESTS, children_of, status_of, wait_for
from support.product import is_certain, python_functions
from support.recordings import last_tick
from support.stalls import await_dump, kinds

SHELL = "sh -c 'python3 train.py {}; exit 7'"


def is_held(pid):
    return any(status_of(pid, tid).get("State", "?")[0] == "t"
               for tid in os.listdir(f"/proc/{pid}/task"))


def cpu_time(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])


def test_scope_1_watch_dumps_a_childs_crash(user):
    set_yama(1)
    watcher = user.start(f"lwpstack watch -s --no-lines -o dump.json -- {SHELL.format('')}")
    pid = user.await_job()
    user.tell_job("crash")
    assert "cannot" not in user.finish(watcher, status=7).stderr
    whole = await_dump(user.folder / "dump.json")
    [process] = whole["processes"]
    assert kinds(whole) == ["crash"] and process["pid"] == pid
    assert [python_functions(thread)[0] for thread in process["threads"]] \
        == ["main", "load_batches"]


@pytest.mark.parametrize("crashes", ["", "--no-crashes"])
def test_scope_1_watch_dumps_a_childs_stall(user, crashes):
    set_yama(1)
    user.start(f"lwpstack watch -s --no-lines --stall 2s {crashes} -o dump.json -- "
               + SHELL.format("hang"))
    pid = user.await_job()
    whole = await_dump(user.folder / "dump.json")
    [process] = [process for process in whole["processes"] if process["pid"] == pid]
    assert kinds(whole)[0] == "stall" and whole["errors"] == []
    assert [(python_functions(thread)[0], thread["wait"]["kind"], is_certain(thread))
            for thread in process["threads"]] \
        == [("wait_for_ever", "read", True), ("load_batches", "python-lock", True)]


def test_scope_1_a_dump_reads_the_children_of_the_shell_that_it_has_replaced(user):
    set_yama(1)
    dumper = user.start("python3 train.py >/dev/null 2>&1 & until [ -e pid ]; do sleep 1; done; "
                        "exec lwpstack --no-lines --stop all -f json $!")
    threads = json.loads(user.finish(dumper).stdout)["processes"][0]["threads"]
    assert [thread["read"] for thread in threads] == ["stopped"] * 2
    assert all(map(is_certain, threads))


@pytest.mark.parametrize("paranoid", [2, 3])
def test_scope_1_a_child_is_not_left_held_when_lwpstack_is_stopped_or_killed(user, paranoid):
    set_yama(1)
    set_sysctl("kernel.perf_event_paranoid", paranoid)
    stop = "all" if paranoid == 3 else "safe"
    recorder = user.start(f"exec lwpstack record -s --no-lines --stop {stop} -r 1000 -o a.lwps -- "
                          + SHELL.format(""))
    pid = user.await_job()
    for how in [signal.SIGSTOP] * 6 + [signal.SIGKILL]:
        tick = last_tick(user.folder / "a.lwps")
        wait_for(lambda: recorder.send_signal(signal.SIGCONT)
                 or last_tick(user.folder / "a.lwps") > tick, "it records")
        wait_for(lambda: is_held(pid), "the child is held")
        recorder.send_signal(how)
        wait_for(lambda: status_of(recorder.pid)["State"][0] in "TZ" and not is_held(pid),
                 "lwpstack stands still, and the child does not")
        before = cpu_time(pid)
        wait_for(lambda: cpu_time(pid) > before + 50_000_000, "the child runs on")


def test_scope_1_a_slow_exec_leaves_no_thread_held(user):
    """Attaching waits for an exec, which here waits for a lease on the script's interpreter."""
    set_yama(1)
    set_sysctl("fs.lease-break-time", 9999)
    shutil.copy("/bin/true", user.folder / "slow")
    (user.folder / "script").write_text(f"#!{user.folder}/slow\n")
    (user.folder / "script").chmod(0o755)
    with open(user.folder / "slow") as leased:
        fcntl.fcntl(leased, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        user.start("exec lwpstack record -s --no-lines --stop all -r 1000 -o a.lwps -- "
                   + SHELL.format("many"))
        pid = user.await_job()
        wait_for(lambda: is_held(pid), "the child is sampled")
        user.tell_job("exec")
        wait_for(lambda: fcntl.fcntl(leased, fcntl.F_GETLEASE) != fcntl.F_WRLCK, "the exec waits")
        wait_for(lambda: not is_held(pid), "the threads are released")


def test_scope_1_an_orphan_is_lost_with_a_true_message(user):
    set_yama(1)
    recorder = user.start("exec lwpstack record -s --no-lines --stop all -o a.lwps -- sh -c "
                          "\"sh -c 'python3 train.py; exit'; exec sleep 999\"")
    pid = user.await_job()
    wait_for(lambda: is_held(pid), "the child is sampled")
    os.kill(int(status_of(pid)["PPid"]), signal.SIGKILL)
    message = next(line for line in recorder.stderr if f"cannot read process {pid}" in line)
    assert "its parent has exited" in message and children_of(recorder.pid)


GUIDE = (TESTS.parent / "docs" / "permissions.md").read_text()
[REMEDY] = re.findall(r"```python\n(.*)\n```", GUIDE)
OWN_DUMP = f"""
import ctypes, os, subprocess
def dump():
    result = subprocess.run(["lwpstack", "py-spy", "dump", "-n", "-p", str(os.getpid())])
    print("status", result.returncode, flush=True)
dump()
{REMEDY}
dump()
"""


def test_scope_1_a_job_dumps_itself_once_it_has_followed_the_remedy(user):
    set_yama(1)
    (user.folder / "job.py").write_text(OWN_DUMP)
    result = user.run("python3 job.py")
    assert "permission" in result.stderr and result.stderr.count("PR_SET_PTRACER") == 1
    assert result.stdout.startswith("status 1\nProcess ") and result.stdout.endswith("status 0\n")
    assert "\n    dump (job.py:4)\n" in result.stdout and "(libc.so.6)" in result.stdout


def test_scope_2_leaves_tracing_to_root(user):
    set_yama(2)
    recorder = user.start("lwpstack record -o a.lwps -- sh -c 'echo started >&2; python3 train.py'")
    pid = user.await_job()
    assert "py load_batches" in user.run(f"sudo lwpstack --no-lines {pid}").stdout
    user.tell_job("quit")
    messages = user.finish(recorder).stderr
    assert "Yama allows tracing only by root" in messages and messages.endswith("\nstarted\n")
    assert not (user.folder / "a.lwps").exists()


def test_scope_3_leaves_tracing_to_nobody(user):
    set_yama(3)
    user.start("exec python3 train.py hang")
    result = user.run(f"sudo lwpstack {user.await_job()}", status=1)
    assert "Yama forbids all tracing" in result.stderr
