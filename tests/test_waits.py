"""Tests that a dump says what each thread waits for, and who holds it."""
import contextlib
import os
import re
import socket
import subprocess
import time
from pathlib import Path

import pytest

from support.glibcs import GLIBCS, flags_for
from support.jobs import SCENES, await_syscall, end_with_descendants
from support.processor import SLEEP_CALLS, by_processor
from support.privileges import AS_NOBODY, needs_root
from support.product import dump, functions, is_certain, only_finding, run, whole_dump
from support.pythons import chosen, home_of, libpython_of, stub_flags
from support.tools import find_python, output_of, system_python, tool

# After this much wall time, lwpstack stops searching for the names of Python objects.
NAMING_SECONDS = 0.2


def waits_by_name(process):
    return {thread["name"]: thread.get("wait") for thread in process["threads"]}


def summary_of(wait):
    return wait["kind"], wait.get("object"), wait.get("owner", {}).get("tid"), wait.get("timed")


@pytest.fixture
def listeners(tmp_path):
    """Listens on a loopback TCP port, which it returns, and on the Unix socket tmp_path/socket."""
    with socket.create_server(("127.0.0.1", 0)) as remote, socket.socket(socket.AF_UNIX) as local:
        local.bind(str(tmp_path / "socket"))
        local.listen()
        yield remote.getsockname()[1]


def lacks_name(wait):
    return wait and re.match("python-(?!join)", wait["kind"]) and "object" not in wait


def confirmed_waits(job, *arguments, polling=None, cut_short=None, **options):
    """Dumps the job once it sleeps, and returns each thread's wait by the thread's name.

    `polling` names a thread that waits in short sleeps, as 2.7 does for a timeout. A dump can catch
    that thread awake, so its wait may be unconfirmed or missing. `cut_short` names a thread whose
    call returns because of the dump's stop.

    The job is dumped again only if the polling thread was missed, or if a Python object has no name
    and lwpstack ran for long enough to have given up on it.
    """
    for _ in range(10):
        job.await_hang()
        start = time.monotonic()
        [process] = whole_dump(*arguments, job.pid, **options)["processes"]
        was_slow = time.monotonic() - start > NAMING_SECONDS
        waits = waits_by_name(process)
        unconfirmed = {name for name, wait in waits.items() if not (wait and wait["confirmed"])}
        assert unconfirmed <= {polling, cut_short}, waits
        missed_poller = polling and not (waits[polling] or {}).get("object")
        if not missed_poller and not (was_slow and any(map(lacks_name, waits.values()))):
            return waits
    pytest.fail(f"ten dumps were incomplete; the last has {waits}")


@pytest.mark.not_emulated
def test_what_python_code_waits_for(python, tmp_path, listeners):
    job = python.start("waits.py", tmp_path, listeners)
    polling = "timed_event" if python.version < (3,) else None
    waits, peer = confirmed_waits(job, polling=polling), f"TCP socket to 127.0.0.1:{listeners}"
    pipe = waits["pipe"]["object"]
    assert waits["selector"]["object"].startswith("pipe:[")
    assert {name: summary_of(wait) for name, wait in waits.items()} == {
        "MainThread": ("signal", None, None, False),
        "lock": ("python-lock", "plain", job.pid, False),
        "rlock": ("python-rlock", "reentrant", job.pid, False),
        "shard": ("python-lock", "shards[1]", None, False),
        "condition": ("python-condition", "changed", None, False),
        "event": ("python-event", "stopping", None, False),
        "timed_event": ("python-event", "stopping", None, True),
        "get": ("python-queue", "jobs", None, False),
        "simple_get": ("python-queue", "results", None, False),
        "barrier": ("python-barrier", "everyone", None, False) if python.version > (3,)
        else ("python-event", "everyone", None, False),
        "semaphore": ("python-semaphore", "slots", None, False),
        "join": ("python-join", None, job.tid_of("sleep"), False),
        "sleep": ("sleep", None, None, True),
        "pipe": ("read", pipe, None, False),
        "fifo": ("read", f"{tmp_path}/fifo", None, False),
        "receive": ("read", peer, None, None),
        "timed_receive": ("poll", peer, None, True),
        "send": ("write", f"Unix socket to {tmp_path}/socket", None, None),
        "accept": ("accept", f"Unix socket at {tmp_path}/own", None, None),
        "poll": ("poll", None, None, True),
        "selector": ("select", waits["selector"]["object"], None, False),
        "epoll": ("epoll", None, None, False),
        "child": ("child", None, None, False)}
    assert pipe in output_of("ls", "-l", f"/proc/{job.pid}/fd")
    assert [waits["child"]["owner"]["pid"]] == job.children()
    assert waits["lock"]["owner"]["inferred"] and not waits["rlock"]["owner"]["inferred"]
    # After a stop, the kernel resumes a sleep or a poll as restart_syscall.
    waits = confirmed_waits(job, "--stop", "all", polling=polling, cut_short="send")
    assert waits["sleep"]["timeout_us"] == 600e6
    assert waits["poll"].get("timeout_us") == 1800e6 or 1700e6 < waits["poll"]["left_us"] < 1800e6
    waits = confirmed_waits(job, polling=polling)
    assert [waits[name]["kind"] for name in ("sleep", "poll")] == ["sleep", "poll"]


def test_the_text_describes_each_wait(spawn, tmp_path, listeners):
    job = spawn(system_python(), SCENES / "waits.py", tmp_path, listeners).settle()
    text = run("--no-lines", "--no-group", job.pid).stdout
    for line in (f'"lock"  waits for Lock plain, held by MainThread ({job.pid}) (inferred), '
                 "no timeout\n", '"sleep"  sleeps for 10 min\n',
                 '"poll"  waits in poll, whose other end is in process',
                 by_processor(", timeout 30 min\n", ", timeout within 30 min\n"),
                 '"timed_event"  waits for Event stopping, timeout within 59 min ',
                 f'"join"  waits to join sleep ({job.tid_of("sleep")}), no timeout\n',
                 f'"child"  waits for a child: process {job.children()[0]} (sleep 3600), '):
        assert line in text


def test_a_socket_is_named_and_never_duplicated(spawn):
    """If lwpstack duplicated the socket with pidfd_getfd, the job's close would not end the
    connection."""
    with socket.create_server(("::1", 0), family=socket.AF_INET6) if has_ipv6() \
            else socket.create_server(("127.0.0.1", 0)) as server:
        host, port = server.getsockname()[:2]
        job = spawn(system_python(), "-uc", f"""if True:
            import socket
            connection = socket.create_connection(("{host}", {port}))
            print("ready")
            connection.recv(1)""").settle()
        peer = f"TCP socket to [{host}]:{port}" if ":" in host else f"TCP socket to {host}:{port}"
        [wait] = confirmed_waits(job).values()
        assert summary_of(wait) == ("read", peer, None, None)
        strace = [tool("strace"), "-f", "-e", "trace=pidfd_getfd,openat"]
        calls = run(job.pid, prefix=strace, env={"ASAN_OPTIONS": "detect_leaks=0"}).stderr
        assert "/net/tcp" in calls and "pidfd_getfd" not in calls


def has_ipv6():
    with contextlib.suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True


def expected_of_kinds(main, named=True):
    expected = {
        "locks": ("signal", None, None, False),
        "deserter": ("mutex", "cache_mu", main, False),
        "nested": ("mutex", "registry+0x100", main, False),
        "reader": ("rwlock", "table_lock", main, False),
        "writer": ("rwlock", "table_lock", main, False),
        "idler": ("condvar", "work_ready", None, False),
        "dozer": ("condvar", "work_ready", None, True),
        "taker": ("semaphore", "tickets", None, False),
        "gatherer": ("barrier", "never_full", None, False),
        "sleeper": ("sleep", None, None, True),
        "joiner": ("join", None, main, False),
        "printer": ("mutex", "_IO_stdfile_2_lock", main, False)}
    return expected if named else {name: (kind, None, *rest)
                                   for name, (kind, _, *rest) in expected.items()}


def test_what_c_code_waits_for(locks):
    job = locks("kinds").settle()
    waits = waits_by_name(dump(job))
    assert {name: summary_of(wait) for name, wait in waits.items()} == expected_of_kinds(job.pid)
    # The first dump's stop made the kernel overwrite the sleep's length with the time left.
    again = waits_by_name(dump(job.settle()))["sleeper"]
    assert waits["sleeper"]["timeout_us"] == 600e6
    assert "timeout_us" not in again and 500e6 < again["left_us"] < 600e6


@needs_root
def test_locks_are_told_apart_with_no_symbols_at_all(spawn, build):
    """The C library's debug file is hidden, and the job is in a PID namespace."""
    outer = spawn(tool("unshare"), "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c",
                  'mount -t tmpfs none /usr/lib/debug && exec "$0" kinds', build("locks.c", "-s"))
    [outer.pid], launcher = outer.children(), outer.pid
    try:
        hide = [tool("unshare"), "--mount", "sh", "-c",
                'mount -t tmpfs none /usr/lib/debug && exec "$@"', "sh"]
        waits = confirmed_waits(outer, prefix=hide)
        assert {name: summary_of(wait) for name, wait in waits.items()} \
            == expected_of_kinds(outer.pid, named=False)
        assert all(wait["address"] for name, wait in waits.items() if name in ("deserter", "taker"))
    finally:
        outer.pid = launcher


@pytest.mark.parametrize("stop", ["safe", "none"])
@pytest.mark.parametrize("glibc", GLIBCS)
@pytest.mark.not_emulated
def test_the_locks_of_other_releases_of_glibc(spawn, build, glibc, stop):
    program = build("locks.c", "-g", *flags_for(glibc))
    job = spawn(program, "kinds").settle()
    assert re.search(rf"glibc-{glibc}/\S+/libc\W", Path(f"/proc/{job.pid}/maps").read_text())
    process = dump(job, "--stop", stop)
    assert {name: summary_of(wait) for name, wait in waits_by_name(process).items()} \
        == expected_of_kinds(job.pid)
    for thread in process["threads"][1:]:
        assert thread["name"] in functions(thread) and "truncated" not in thread
        # The barrier of 2.17 is written in assembly language, and has no unwind table.
        assert stop == "none" or is_certain(thread) or thread["name"] == "gatherer"
    finding, _ = only_finding("--stop", stop, spawn(program, "opposite").await_hang().pid)
    assert finding["kind"] == "deadlock" and "cache_mu" in finding["text"]


@pytest.mark.parametrize("glibc", GLIBCS)
@pytest.mark.parametrize("version", chosen(["2.7", "3.4", "3.12"]))
@pytest.mark.not_emulated
def test_pythons_waits_on_other_releases_of_glibc(spawn, build, tmp_path, listeners, version,
                                                  glibc):
    def waits_of(program):
        for name in "fifo", "own":
            (tmp_path / name).unlink(missing_ok=True)
        job = spawn(program, SCENES / "waits.py", tmp_path, listeners,
                    env={"PYTHONHOME": home_of(version)})
        waits = confirmed_waits(job, polling="timed_event" if version == "2.7" else None)
        end_with_descendants(job)
        return {name: (wait["kind"], re.sub(r"\d", "", wait.get("object", "")), "owner" in wait)
                for name, wait in waits.items()}

    library = libpython_of(version)
    program = build("python_stub.c", *stub_flags(version), *flags_for(glibc), library,
                    f"-Wl,-rpath,{library.parent},--allow-shlib-undefined")
    assert waits_of(program) == waits_of(find_python(version))


def test_no_owner_is_guessed_on_musl(spawn, build):
    job = spawn(build("locks.c", "-g", compiler=tool("musl-gcc")), "opposite").settle()
    whole = whole_dump(job.pid)
    waits = waits_by_name(whole["processes"][0])
    assert whole["findings"] == [] and "owner" not in waits["loader"]
    assert waits["loader"]["object"] == "index_mu"


def test_state_d_has_its_wait_channel(lifecycle):
    job = lifecycle("vfork").settle()
    [thread] = [thread for thread in dump(job)["threads"] if thread["state"] == "D"]
    channel = open(f"/proc/{job.pid}/task/{thread['tid']}/wchan").read()
    call = by_processor("vfork", "clone")
    assert thread["wait"]["syscall"] == call and thread["wait"].get("channel", "0") == channel
    assert f"in uninterruptible sleep (D), waits in {call}" in run(job.pid).stdout


def test_an_open_that_blocks_has_its_path(spawn, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    job = spawn("cat", tmp_path / "fifo", ready=False)
    assert f"waits in openat on {tmp_path}/fifo\n" in run(job.await_hang(job.pid).pid).stdout


def test_a_group_keeps_what_differs_between_its_waits(spawn):
    job = spawn(system_python(), SCENES / "hangs.py", "rlocks").settle()
    text = run("--no-lines", "--frames", "python", job.pid).stdout
    assert re.search(r'"loader", "saver"  wait for an RLock, no timeout\n'
                     rf"  {job.tid_of('loader')} waits for RLock index_lock, held by saver .*\n"
                     rf"  {job.tid_of('saver')} waits for RLock cache_lock, held by loader ", text)


@needs_root
def test_an_ordinary_user_sees_who_holds_a_file_lock(spawn, run_limited, public_folder):
    with open(public_folder / "lock", "w") as file:
        os.fchmod(file.fileno(), 0o666)
        subprocess.run([tool("flock"), str(file.fileno())], pass_fds=[file.fileno()], check=True)
        holder = spawn(tool("setpriv"), *AS_NOBODY, "sleep", 600, stderr=file, ready=False)
    job = spawn(tool("setpriv"), *AS_NOBODY, tool("flock"), file.name, "true", ready=False)
    await_syscall(holder.pid, *SLEEP_CALLS)
    result = run_limited(AS_NOBODY, job.await_hang(job.pid).pid)
    assert result.returncode == 0 and f"held by process {holder.pid} (sleep 600)" in result.stdout


@needs_root
@pytest.mark.parametrize("lock", ["flock", "lockf", "polling"])
def test_a_lock_file_is_not_taken_for_its_twin_on_another_file_system(spawn, tmp_path, lock):
    """A new tmpfs counts its inodes from the same number."""
    for name in "ab":
        (tmp_path / name).mkdir()
    mounts = spawn("unshare", "--mount", "sh", "-c", "mount -t tmpfs a a && mount -t tmpfs b b && "
                   "touch a/job.lock b/job.lock && echo ready && exec cat", cwd=tmp_path)
    paths = [f"/proc/{mounts.pid}/root{tmp_path}/{name}/job.lock" for name in "ab"]
    assert os.stat(paths[0]).st_ino == os.stat(paths[1]).st_ino
    _, holder, waiter = [
        spawn("nsenter", "-m", "-t", mounts.pid, system_python(), SCENES / "lock_file.py", lock,
              tmp_path / name / "job.lock").settle() for name in "abb"]
    wait = dump(waiter)["threads"][0]["wait"]
    assert [owner["pid"] for owner in wait.get("owners", [wait.get("owner")])] == [holder.pid]


def test_waits_that_look_like_another_kind_of_lock(spawn, build):
    waits = {thread["name"]: thread["wait"]
             for thread in dump(spawn(build("lock_lookalikes.c", "-g")).settle())["threads"]}
    assert (waits["worker"]["kind"], waits["worker"].get("owner")) == ("futex", None)
    assert waits["reader"]["object"] == waits["writer"]["object"] == "table+0x8"
