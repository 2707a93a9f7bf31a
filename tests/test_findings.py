"""Tests that a dump says why a job hangs, and that it finds nothing in a healthy job."""
import os
import re
import subprocess

import pytest

from support.hangs import await_scene
from support.jobs import SCENES, await_cpu_use, await_syscall, wait_for
from support.processor import CLOCK_NANOSLEEP, NANOSLEEP, READ
from support.product import DUMPS, command, dump, only_finding, run, whole_dump
from support.tools import system_python, tool


def tids_in(finding):
    return {thread["tid"] for thread in finding["threads"]}


def tids_of(job, names):
    """None stands for the main thread."""
    return {job.tid_of(name) if name else job.pid for name in names}


def check_deadlock(job, names, inferred, *words):
    finding, whole = only_finding(job.pid)
    tids = tids_of(job, names)
    assert (finding["kind"], finding["inferred"], tids_in(finding)) == ("deadlock", inferred, tids)
    assert all(word in finding["text"] for word in words), finding["text"]
    waits = [thread["wait"] for thread in whole["processes"][0]["threads"] if thread["tid"] in tids]
    assert all(wait["confirmed"] and wait["owner"]["tid"] in tids for wait in waits)


@pytest.mark.parametrize("scene, names, inferred, words", [
    ("mutexes", ["loader", "saver"], False, ["mutex cache_mu", "mutex index_mu"]),
    ("own_lock_by_hand", [None], True, ["Lock cache_lock", "waits for itself"]),
    ("joins", [None, "loader"], False, ["waits to join loader", "waits to join MainThread"])])
def test_deadlocks(some_python, hang, scene, names, inferred, words):
    check_deadlock(hang(some_python, scene), names, inferred, *words)


@pytest.mark.parametrize("scene, names, inferred, words", [
    ("gil", [None, "saver"], False, ["holds the GIL, and waits for mutex cache_mu",
                                     "waits for the GIL, held by MainThread"]),
    ("rlocks", ["loader", "saver"], False, ["RLock cache_lock", "RLock index_lock"]),
    ("locks", ["loader", "saver"], True, ["for Lock cache_lock", "for Lock index_lock"]),
    ("conditions", ["loader", "saver"], True, ["for Lock cache_lock"]),
    ("own_lock", ["loader"], True, ["Lock self.guard", "waits for itself"]),
    ("join", [None, "loader"], True, ["waits to join loader", "Lock cache_lock"])])
def test_deadlocks_that_depend_on_the_version(python, hang, scene, names, inferred, words):
    check_deadlock(hang(python, scene), names, inferred, *words)


@pytest.mark.parametrize("scene, names", [
    ("opposite", ["loader", "saver"]), ("opposite recursive", ["loader", "saver"]),
    ("opposite robust", ["loader", "saver"]), ("join", [None, "joiner"])])
def test_deadlocks_in_c(locks, scene, names):
    job = locks(*scene.split())
    check_deadlock(job.await_hang(*tids_of(job, names)), names, False)


def test_the_finding_is_at_the_top_and_no_stop_is_needed(spawn):
    job = spawn(system_python(), SCENES / "hangs.py", "rlocks").settle()
    loader, saver = job.tid_of("loader"), job.tid_of("saver")
    line = (SCENES / "hangs.py").read_text().splitlines().index("            with inner:") + 1
    place = rf"in cross \(hangs.py:{line}\), called from named \(common.py:\d+\),"
    assert re.match(
        rf"Process .*\n\nDeadlock: loader \({loader}\) and saver \({saver}\) wait for each other\n"
        rf"  loader \({loader}\) {place} waits for RLock index_lock, held by saver \({saver}\)\n"
        rf"  saver \({saver}\) {place} waits for RLock cache_lock, held by loader \({loader}\)\n"
        r"  .*1 more thread is stuck behind that\n  Try: Take locks in the same order.*\n\nSummary",
        run("--no-lines", "--stop", "none", job.pid).stdout)


@pytest.mark.parametrize("scene", ["mutex_after_exit", "rlock_after_exit"])
def test_a_lock_whose_owner_has_exited(some_python, hang, scene):
    job = hang(some_python, scene)
    finding, _ = only_finding(job.pid)
    assert (finding["kind"], tids_in(finding)) == ("orphaned-lock", {job.pid})
    assert "has exited" in finding["text"] and not finding["inferred"]


@pytest.mark.parametrize("lock", ["lock", "rlock", "mutex"])
def test_a_lock_inherited_across_fork(some_python, hang, lock):
    job = hang(some_python, f"{lock}_after_fork")
    finding, _ = only_finding("-s", job.pid)
    assert (finding["kind"], tids_in(finding)) == ("orphaned-lock", set(job.children()))
    assert "before the fork" in finding["text"] and finding["inferred"] == (lock == "lock")


@pytest.mark.parametrize("scene", ["full_pipe", "wrong_pipe", "full_queue"])
def test_a_parent_and_a_child_that_is_blocked_on_a_pipe(some_python, hang, scene):
    job = hang(some_python, scene)
    [child] = [pid for pid in job.children()
               if b"_tracker" not in open(f"/proc/{pid}/cmdline", "rb").read()]
    for arguments in ["-s", job.pid], [job.pid], [child]:
        await_scene(job, scene)
        finding, whole = only_finding(*arguments)
        assert finding["kind"] == "deadlock" and "waits to write to pipe:[" in finding["text"]
        assert {thread["pid"] for thread in finding["threads"]} == {job.pid, child}
    assert [process["pid"] for process in whole["processes"]] == [child]
    assert {thread["read"] for thread in whole["neighbours"][0]["threads"]} == {"asleep"}


def test_mutexes_that_two_processes_share(locks):
    job = locks("processes", "shared")
    job.await_hang(job.pid, *job.children())
    finding, _ = only_finding(job.pid)
    assert (finding["kind"], tids_in(finding)) == ("deadlock", {job.pid, *job.children()})


@pytest.mark.parametrize("scene, kind", [("flock", "flock"), ("lockf", "posix"), ("lockf", "ofd")],
                         ids=["flock", "posix", "ofd"])
def test_a_file_lock_that_another_process_holds(some_python, spawn, hang, tmp_path, scene, kind):
    path = tmp_path / "lock"
    holder = spawn(system_python(), "file_lock_holder.py", kind, cwd=SCENES, env={"LOCKED": path})
    holder.settle()
    job = hang(some_python, scene, LOCKED=path)
    finding, whole = only_finding(job.pid)
    assert (finding["kind"], tids_in(finding)) == ("blocked-by-process", {job.pid})
    assert f"a lock on {path}, held by process {holder.pid} (python3 file_lock_holder.py {kind})" \
        in finding["text"]
    assert "neighbours" not in whole


@pytest.mark.parametrize("work", ["time.sleep(9)", "sum(range(10 ** 6))"])
def test_a_file_lock_whose_holder_works_is_no_finding(some_python, spawn, hang, tmp_path, work):
    path = tmp_path / "lock"
    spawn(system_python(), "-uc", f"import fcntl, time\nfile = open('{path}', 'w')\n"
          f"fcntl.flock(file, fcntl.LOCK_EX)\nprint('ready')\nwhile True: {work}")
    whole = whole_dump(hang(some_python, "flock", LOCKED=path).pid)
    assert whole["findings"] == [] and f"a lock on {path}, held by" in whole["summary"][0]["text"]


def test_two_file_locks_in_opposite_order(spawn, tmp_path):
    script = 'exec 8>"$1" 9>"$2"; flock 8; echo ready; read line; exec flock 9'
    jobs = [spawn("sh", "-c", script, "sh", tmp_path / first, tmp_path / second)
            for first, second in ("ab", "ba")]
    for job in jobs:
        job.process.stdin.write(b"\n")
        wait_for(lambda: job.statuses()[0]["Name"] == "flock", "it wants the second")
    finding, _ = only_finding(*(job.await_hang(job.pid).pid for job in jobs))
    assert (finding["kind"], tids_in(finding)) == ("deadlock", {job.pid for job in jobs})


def check_health(job, dumps):
    waiting = 0
    for _ in range(dumps):
        whole = whole_dump("-s", job.pid)
        assert whole["findings"] == []
        waiting += any("wait" in thread for thread in whole["processes"][0]["threads"][1:])
    assert waiting


@pytest.mark.parametrize("scene", ["contention", "idle_pool", "producer_and_consumer",
                                   "released_by_another", "conditions_and_events", "timeouts",
                                   "slow_reader"])
def test_a_healthy_job_has_no_finding(some_python, scene):
    check_health(some_python.start("healthy.py", scene, env={"PYTHONWARNINGS": "ignore"}), DUMPS)


@pytest.mark.parametrize("scene", ["own_pipe", "released_by_a_handler"])
def test_a_wait_that_a_signal_handler_ends_is_no_finding(some_python, scene):
    whole = whole_dump("-s", some_python.start("healthy.py", scene).settle().pid)
    assert whole["findings"] == [] and whole["processes"][0]["threads"][0]["wait"]["confirmed"]


@pytest.mark.parametrize("scene", ["contention", "timed", "kinds", "held-across-fork"])
def test_a_healthy_job_in_c_has_no_finding(locks, scene):
    job = locks(scene)
    if scene == "held-across-fork":
        [child] = job.children()
        [waiter] = set(map(int, os.listdir(f"/proc/{child}/task"))) - {child}
        job.await_hang(waiter)
        assert "mutex cache_mu, no timeout" in run(child).stdout
        job.await_hang(waiter)
        assert whole_dump(child)["findings"] == []
    else:
        check_health(job, DUMPS * 2)


def test_a_thread_in_condition_wait_does_not_hold_its_lock(python, spawn):
    job = spawn(python.program, "-uc", """if True:
        import threading, time
        lock = threading.Lock()
        condition = threading.Condition(lock)
        def wait():
            with condition:
                started.append(1)
                condition.wait()
        started = []
        threading.Thread(target=wait).start()
        while not started:
            time.sleep(0.001)
        lock.acquire()
        print("ready")
        lock.acquire()""").settle()
    main, other = (thread["wait"] for thread in dump(job)["threads"])
    assert (main["object"], other["object"]) == ("lock", "condition") and "owner" not in main


def test_a_cycle_that_breaks_during_the_dump_is_no_finding(spawn):
    """The main thread keeps waiting for a lock that it holds, and another thread keeps releasing
    it. That thread's reference to the lock is nested too deep for lwpstack to see, so only the
    second pass over the waits can clear the job."""
    job = spawn(system_python(), "-uc", """if True:
        import threading, time
        lock = threading.Lock()
        def churn(undo):
            while True:
                time.sleep(0.002)
                undo[0][0]() if lock.locked() else None
        threading.Thread(target=churn, args=([[getattr(lock, "release")]],)).start()
        print("ready")
        while True:
            try:
                with lock, lock:
                    pass
            except RuntimeError:
                pass""")

    def sees_the_cycle():
        whole = whole_dump(job.pid)
        assert whole["findings"] == []
        wait = whole["processes"][0]["threads"][0].get("wait", {})
        return wait.get("owner", {}).get("tid") == job.pid and not wait["confirmed"]
    wait_for(sees_the_cycle, "a dump catches it waiting for itself")


def start_progress_scene(python, *names):
    """A job with three threads asleep for good, and the named ones at work."""
    job = python.start("progress.py", *names)
    assert job.await_hang(job.pid, job.tid_of("parked")).ask() == "started"
    await_syscall(job.pid, READ)
    if "spinner" in names:
        await_cpu_use(job.tid_of("spinner"))
    assert len(re.findall(r'"(parked|dozing|MainThread)"  (waits (for Lock|to)|sleeps)',
                          run("--no-lines", job.pid).stdout)) == 3
    return job


def test_samples_tell_which_threads_make_progress(some_python):
    job = start_progress_scene(some_python, "poller", "counter", "walker")
    threads = dump(job, "--samples", 6)["threads"]
    assert {thread["name"]: thread["progress"] for thread in threads} == {
        "MainThread": "never-woke", "parked": "never-woke", "dozing": "never-woke",
        "poller": "polling", "counter": "advancing", "walker": "advancing"}
    assert not any("progress" in thread for thread in dump(job)["threads"])


def test_the_text_describes_each_threads_progress(some_python):
    job = start_progress_scene(some_python, "spinner")
    text = run("--no-lines", "--samples", 20, "-i", "1ms", job.pid).stdout
    assert re.search(r'"parked" .*; never woke\n', text)
    assert re.search(r'"spinner" .*running; spinning in one place\n', text)


def test_the_first_sample_is_kept_if_the_job_exits(spawn):
    job = spawn(tool("sh"), "-c", "echo ready; read line").settle()
    with subprocess.Popen(command("--samples", 2, "-i", "2s", job.pid), stdout=subprocess.PIPE,
                          text=True) as dumping:
        await_syscall(dumping.pid, NANOSLEEP, CLOCK_NANOSLEEP)
        job.close()
        text = dumping.stdout.read()
    assert text.startswith(f"Process {job.pid} ") and "; advancing\n" in text
