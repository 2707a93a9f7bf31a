"""Tests that a recording describes real processes correctly, and does them no harm."""
import collections
import json
import os
import re
import resource
import signal
import subprocess
import time
from datetime import datetime

import pytest

from support.jobs import SCENES, status_of, wait_for
from support.privileges import needs_root
from support.processor import by_processor
from support.product import addresses, command, dump, functions, run, without_source
from support.recordings import (folded, last_tick, names_in, read_lines, read_samples, record_ticks,
                                recording, samples_in, stacks_of, ticks_taken)
from support.tools import eu_stack, marked_line, output_of, system_python, tool


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job.lwps"


def recorded(path, text):
    wait_for(lambda: text in path.read_text(), f"{text} is recorded")


def test_a_known_split_comes_out_within_two_points(some_python, path):
    """On a busy machine lwpstack misses ticks, and cannot know what the job did meanwhile. Half of
    the missed share is added to the two points."""
    spent = json.loads(run("record", "--no-lines", "-r", 500, "-o", path, "--", some_python.program,
                           SCENES / "split.py", 0.1, 50).stdout)
    wall, cpu = folded(path), folded("--mode", "cpu", path)
    tolerance = 0.02 + (1 - ticks_taken(path) / last_tick(path)) / 2
    for counts, kind in (wall, "spin_"), (wall, "sleep_"), (cpu, "spin_"):
        names = [kind + share for share in ("70", "20", "10")]
        total = sum(samples_in(counts, name) for name in names)
        for name in names:
            truth = spent[name] / sum(spent[other] for other in names)
            assert samples_in(counts, name) / total == pytest.approx(truth, abs=tolerance)
    assert samples_in(cpu, "sleep_until") < 0.1 * samples_in(wall, "sleep_until")
    gil = folded("--mode", "gil", path)
    assert samples_in(gil, "spin_until") > (0.92 - tolerance) * samples_in(gil, "work") > 0


def test_the_clock_does_not_fall_into_step_with_the_target(path):
    """The job's period equals the sampling interval. Without jitter, every sample would fall in the
    same part of that period."""
    run("record", "--no-lines", "-r", 100, "-o", path, "--", system_python(), SCENES / "split.py",
        0.01, 400)
    phases = [line["us"] % 10000 // 2500 for line in read_lines(path) if "set" in line]
    assert min(map(phases.count, range(4))) > len(phases) / 10
    counts = folded(path)
    assert 0.5 < samples_in(counts, "spin_70") / samples_in(counts, "spin_until") < 0.9


@pytest.mark.parametrize("stop", ["safe", "all"])
def test_two_chains_are_never_mixed(some_python, path, stop):
    job = some_python.start("two_chains.py")
    record_ticks(path, 3000, "-r", 3000, "--stop", stop, job.pid)
    chains = [("<module>", "left_1", "<lambda>", "left_2", "left_3"),
              ("<module>", "right_1", "right_2", "right_3"), ("<module>", "say")]
    counts = folded("--frames", "python", path)
    # A thread can be caught twice running with its frames half linked. That is marked.
    assert samples_in(counts, "[incomplete stack]") < sum(counts.values()) / 100
    for stack in (stack for stack in counts if stack[0] != "[incomplete stack]"):
        stack = tuple(name.rsplit(".", 1)[-1] for name in stack)
        assert any(stack == chain[:len(stack)] for chain in chains), stack
    assert {"left_3", "right_3"} <= names_in(counts)


def test_an_event_loop_gets_no_eintr(old_python, path):
    job = old_python.start("fragile.py", "event_loop")
    record_ticks(path, 5000, "-r", 2000, job.pid)
    assert job.ask() == "woke"
    assert 0 < samples_in(folded("--mode", "cpu", path), "event_loop") \
        < samples_in(folded(path), "event_loop")


def test_timeouts_expire(old_python, path):
    result = run("record", "-r", 1000, "-o", path, "--", old_python.program, "-B",
                 SCENES / "fragile.py", "timeouts")
    assert (result.stdout, result.stderr) == ("ready\n", "")
    assert "timeouts" in names_in(folded(path))


def test_no_signal_is_lost_or_doubled(lifecycle, path):
    job = lifecycle("signals", IDLE=5)
    record_ticks(path, 1000, "-r", 1000, job.pid)
    job.assert_advances()
    assert "send_signals" in names_in(folded(path))


@pytest.mark.parametrize("flags", [["-O2"], ["-O0"]], ids=" ".join)
def test_sleepers_are_left_alone(spawn, build, path, flags):
    """Code that keeps frame pointers needs one stop, so that its stack need not be guessed. After
    that, no sleeping thread is stopped again."""
    job = spawn(build("sleepers.c", *flags), "futex", "poll", "epoll", "pipe-write").settle()

    def switches():
        return [int(status["voluntary_ctxt_switches"]) for status in job.statuses()]

    before = switches()
    record_ticks(path, 300, "-r", 500, job.pid)
    assert max(now - then for now, then in zip(switches(), before)) <= 2 * (flags == ["-O0"])
    assert sum("set" in line for line in read_lines(path)) <= 2
    assert job.ask() == "fine"
    assert "sleeper" in names_in(folded(path))


@pytest.mark.parametrize("limits", [
    [], pytest.param(["setpriv", "--bounding-set=-net_admin"], marks=needs_root)],
    ids=["as it can", "one by one"])
def test_a_sleeper_among_many_is_seen_at_the_next_tick_after_it_moves(spawn, limits):
    job = spawn(system_python(), SCENES / "stepper.py")
    watcher = spawn(*limits, *command("record", "--no-lines", "-f", "json", "-i", "20ms", job.pid),
                    ready=False)
    for step in range(12):
        job.ask()
        job.settle()
        moved = time.time()
        while True:
            [process] = json.loads(watcher.read_line())["processes"]
            if datetime.strptime(process["time"], "%Y-%m-%dT%H:%M:%S.%f%z").timestamp() > moved:
                break
        assert functions(process["threads"][0]).count("step") == step + 2


def test_a_recorded_moment_equals_a_live_dump(some_python, path):
    job = some_python.start("frame_kinds.py").settle()
    record_ticks(path, 5, job.pid)
    [shown] = json.loads(run("report", "--at", "0", "-f", "json", path).stdout)["processes"]
    dumped = dump(job.settle())
    del dumped["executable"]
    dumped.pop("executable_base", None)
    for process in shown, dumped:
        del process["time"]
        process.pop("pause_us", None)
        for thread in process["threads"]:
            thread.pop("read", None)
            thread.pop("read_later", None)
            thread.pop("kernel_name", None)
            for needs_the_wait in "wait", "activity":
                thread.pop(needs_the_wait, None)
            thread["frames"] = without_source(thread["frames"])
    assert shown == dumped


@needs_root
def test_threads_keep_the_order_of_their_birth_when_tids_wrap(path):
    """The job sets the next TID, in a private PID namespace where lwpstack runs too."""
    script = """if True:
        import os, subprocess, sys, threading, time
        def start(after):
            open("/proc/sys/kernel/ns_last_pid", "w").write(str(after))
            threading.Thread(target=time.sleep, args=[999], daemon=True).start()
        start(2000), start(400)
        subprocess.run([*sys.argv[1:], str(os.getpid())], check=True)"""
    output_of("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c",
              'echo 999 >/proc/sys/kernel/ns_last_pid; "$@"; exit $?', "sh", system_python(), "-c",
              script, *command("record", "--no-lines", "-d", "50ms", "-o", path))
    [shown] = json.loads(run("report", "--at", "0", "-f", "json", path).stdout)["processes"]
    assert [thread["tid"] for thread in shown["threads"]] == [1000, 2001, 401]


def test_a_hung_job_costs_a_line_a_second(some_python, path):
    job = some_python.start("sized.py", 20, 5).settle()
    run("record", "--no-lines", "-d", "3.5", "-o", path, job.pid)
    ticks = [line for line in read_lines(path) if "tick" in line]
    assert len(ticks[0]["set"]) == 22 and ticks[-1]["end"] and ticks[-1]["tick"] >= 350
    quiet = [line for line in ticks[1:-1] if not {"lost", "sources"} & set(line)]
    assert len(quiet) <= 3 and not any("set" in line for line in ticks[1:])


def test_the_time_that_lwpstack_is_suspended_counts_for_no_stack(lifecycle, path):
    job = lifecycle("crowd")
    with recording(path, job.pid) as recorder:
        recorder.send_signal(signal.SIGSTOP)
        wait_for(lambda: status_of(recorder.pid)["State"][0] == "T", "it is suspended")
        before = last_tick(path)
        time.sleep(1.5)
        recorder.send_signal(signal.SIGCONT)
        wait_for(lambda: last_tick(path) > before + 150, "it records again")
    lost = max(line.get("lost", 0) for line in read_lines(path))
    assert lost >= 100
    assert sum(folded(path).values()) == last_tick(path) - lost
    assert f"of which {lost} count for no stack" in run("report", path).stdout


@pytest.mark.parametrize("turns", [
    300000, pytest.param(20000, marks=pytest.mark.only_on("x86_64"))],
    ids=["stopped", "mostly in the kernel"])
def test_libraries_swapped_at_one_address_keep_their_own_names(lifecycle, build, path, turns):
    plugins = {key: build("plugin.c", "-shared", "-fPIC", f"-DWORK={key.lower()}_work",
                          f"-DTURNS={turns}")
               for key in ("FIRST", "SECOND")}
    job = lifecycle("reload", **plugins)
    run("record", "-r", 1000, "-d", 2, "-o", path, job.pid)
    seen = {(stack[0]["function"], stack[2]["line"]) for stack in stacks_of(path)
            if stack and stack[0].get("function", "").endswith("_work") and len(stack) > 2}
    assert seen == {(f"{name}_work", marked_line("lifecycle.c", name))
                    for name in ("first", "second")}


@pytest.mark.parametrize("flags", [
    [], pytest.param(["-DIN_KERNEL", "-DTURNS=1"], marks=needs_root)],
    ids=["stopped", "mostly in the kernel"])
def test_libraries_swapped_by_another_thread_get_no_wrong_name(lifecycle, build, path, flags):
    plugins = {key: build("plugin.c", "-shared", "-fPIC", f"-DWORK={key.lower()}_work", *flags)
               for key in ("FIRST", "SECOND")}
    lines = {f"{name}_work": marked_line("lifecycle.c", f"{name}, loaded by another")
             for name in ("first", "second")}

    def calls_after_the_first_swap():
        names, calls = set(), []
        for _, stack in read_samples(path):
            for work, caller in zip(stack, stack[2:]):
                if work.get("function") in lines:
                    calls += [(work, caller)] * (len(names) == 2)
                    names.add(work["function"])
        return calls

    job = lifecycle("reload-for-another", **plugins)
    with recording(path, "-r", 1000, job.pid, lines=True):
        wait_for(lambda: len(calls_after_the_first_swap()) > 300, "300 calls are sampled")
    exact = {(work["function"], caller["line"]) for work, caller in calls_after_the_first_swap()
             if not work.get("guessed")}
    assert exact <= set(lines.items())
    # A thread that is mostly in the kernel may never be stopped, so that all calls are guessed.
    assert len(exact) == 2 or "-DIN_KERNEL" in flags


@pytest.mark.not_in_aarch64_guest("too slow")
def test_a_reused_code_address_never_keeps_its_name(some_python, path):
    record_ticks(path, 1000, "-r", 1000, some_python.start("reused_code.py").pid)
    pairs = {stack[-2:] for stack in folded("--frames", "python", path)
             if stack[-1] in ("even", "odd")}
    assert len(pairs) > 100
    assert all(["even", "odd"][int(made[-1]) % 2] == parity for made, parity in pairs)


def test_a_launcher_that_execs_python(some_python, path):
    script = f'read line; exec "{some_python.program}" -B "{SCENES}/sized.py" 0 3'
    with recording(path, "--", "sh", "-c", script, stdin=subprocess.PIPE,
                   stdout=subprocess.DEVNULL, status=-signal.SIGTERM,
                   end_with=signal.SIGTERM) as recorder:
        recorder.stdin.write("\n")
        recorder.stdin.flush()
        recorded(path, '"descend"')
    programs = {line["program"]: line for line in read_lines(path) if "program" in line}
    first, *_, last = programs.values()
    assert first["cmdline"][0] == "sh" and "python" not in first
    assert last["pid"] == first["pid"] and "python" in last


def test_a_target_that_execs_all_the_time(lifecycle, path):
    job = lifecycle("exec", IDLE=2, LIFE_US=50000)
    with recording(path, "-r", 500, job.pid):
        wait_for(lambda: sum("program" in line for line in read_lines(path)) > 10, "ten execs")
    assert "corrupt" not in path.read_text()
    assert "idle" in names_in(folded(path))


def test_threads_that_come_and_go(lifecycle, path):
    job = lifecycle("churn")
    with recording(path, "-r", 2000, job.pid):
        wait_for(lambda: sum("ended" in line for line in read_lines(path)) > 20, "threads end")
    job.assert_advances()
    assert "churn_on" in names_in(folded(path))


def test_a_thread_in_state_d_is_recorded_and_can_resume(lifecycle, path):
    job = lifecycle("vfork", IDLE=1)
    wait_for(lambda: "D" in job.states(), "a thread is in state D")
    with recording(path, "--stop", "all", "--timeout", "5ms", job.pid):
        wait_for(lambda: ticks_taken(path) > 5, "some ticks are taken")
        assert job.ask() == "resumed"
    # On aarch64, vfork is a leaf, and its caller was called through a pointer.
    assert {"vfork", by_processor("stuck", "<unknown caller> [guessed]")} <= names_in(folded(path))


def test_a_thread_renamed_by_another_gets_its_new_name(spawn, path):
    code = ("import _thread, time, os\n"
            "def sleep(): time.sleep(999)\n"
            "_thread.start_new_thread(sleep, ())\n"
            "print('ready', flush=True); input(); tid = os.listdir('/proc/self/task')[1]\n"
            "open(f'/proc/self/task/{tid}/comm', 'w').write('renamed'); print(); input()")
    job = spawn(system_python(), "-uc", code).settle()
    with recording(path, job.pid):
        job.ask()
        recorded(path, '"renamed"')
    assert {stack[-1] for stack in folded("--thread", "ren*", "--frames", "python", path)} \
        == {"sleep"}


def test_subprocesses_are_followed_as_they_come_and_go(spawn, path):
    script = (f'echo ready; read a; sh -c "read b; true"; '
              f'"{system_python()}" -B "{SCENES}/frame_kinds.py"; read d')
    job = spawn("sh", "-c", script)
    with recording(path, "-s", job.pid):
        job.process.stdin.write(b"\n")
        recorded(path, '"read b; true"]')
        job.process.stdin.write(b"\n")
        recorded(path, '"in_long_call"')
    lines = read_lines(path)
    children = [line for line in lines if line.get("ppid") == job.pid]
    assert len({child["pid"] for child in children}) == 2 and "python" in children[-1]
    assert any("ended" in line for line in lines)
    only = folded("-p", children[-1]["pid"], "--frames", "python", path)
    assert "in_long_call" in names_in(only)


def test_processes_share_their_frames_and_keep_their_addresses(lifecycle, path):
    jobs = [lifecycle("crowd").settle() for _ in range(3)]
    record_ticks(path, 2, *(job.pid for job in jobs))
    assert len(stacks_of(path)) == 1
    shown = json.loads(run("report", "--at", "0", "-f", "json", path).stdout)["processes"]
    assert [addresses(process["threads"][0]) for process in shown] \
        == [eu_stack(job.pid)[job.pid] for job in jobs]


def test_a_tick_that_meets_an_exec_is_retried_within_its_interval(path):
    for _ in range(5):
        run("record", "--force", "-i", "1h", "-o", path, "--", "env", "env", "sleep", "0.3")
        assert sum(folded(path).values()) == 1


def test_a_writer_that_also_computes_keeps_its_native_frames(path):
    code = ("import os, zlib\nnoise = os.urandom(1 << 22)\n"
            "for _ in range(12): zlib.compress(noise); os.write(1, noise[:1 << 18])")
    reader = "import os, time\nwhile os.read(0, 1 << 16): time.sleep(0.01)"
    run("record", "--no-lines", "-r", 300, "-o", path, "--", system_python(), "-c", code,
        prefix=["sh", "-c", f'"$@" | {system_python()} -c "{reader}"', "sh"])
    counts = folded("--mode", "cpu", path)
    assert samples_in(counts, "deflate") > 2 * samples_in(counts, "[incomplete stack]")


def test_children_are_left_out_unless_asked_for(path):
    run("record", "-o", path, "--", "sh", "-c", "sleep 0.3; true")
    assert len({line["pid"] for line in read_lines(path) if "program" in line}) == 1


@needs_root
def test_reused_pids_and_tids(path):
    run("record", "--no-lines", "-s", "-o", path, "--", system_python(), SCENES / "reused_ids.py",
        path, prefix=[tool("unshare"), "--pid", "--fork", "--mount-proc"])
    lines = read_lines(path)
    for tid in 5000, 6000:
        threads = {line["thread"] for line in lines if line.get("tid") == tid}
        seen = [{frame.get("function", "") for stack in stacks_of(path, thread) for frame in stack}
                for thread in sorted(threads)]
        marks = [[name for name in names if re.fullmatch(r"(child|thread)_\d", name)]
                 for names in seen]
        kind = "child" if tid == 5000 else "thread"
        assert [mark for mark in marks if mark] == [[f"{kind}_{life}"] for life in range(3)]


@needs_root
def test_a_tid_that_is_reused_during_a_tick(path):
    run("record", "--no-lines", "-r", 5000, "-o", path, "--", system_python(),
        SCENES / "reused_tid_quickly.py", 6000, 500,
        prefix=[tool("unshare"), "--pid", "--fork", "--mount-proc"])
    lives = collections.defaultdict(set)
    for sample, frames in read_samples(path):
        lives[sample[0]] |= {frame["function"] for frame in frames
                             if frame.get("function", "").startswith("life_")}
    assert max(len(names) for names in lives.values()) == 1


@needs_root
def test_a_child_that_takes_over_an_unrelated_pid_is_recorded(path):
    run("record", "--no-lines", "-s", "-i", "200ms", "-o", path, "--", system_python(),
        SCENES / "pid_takeover.py", path,
        prefix=[tool("unshare"), "--pid", "--fork", "--mount-proc", "sh", "-c",
                'echo 6999 >/proc/sys/kernel/ns_last_pid; sleep 600 & "$@"; exit', "sh"])
    assert samples_in(folded("-p", 7000, path), "new_owner") > 0


def test_more_threads_than_descriptors(lifecycle, path):
    job = lifecycle("crowd", IDLE=300, BUSY=1)
    with recording(path, job.pid, preexec_fn=lambda: resource.setrlimit(
            resource.RLIMIT_NOFILE, (128, 128))):
        wait_for(lambda: ticks_taken(path) > 10, "some ticks are taken")
    counts = folded(path)
    assert samples_in(counts, "idle") == 300 * samples_in(counts, "spin") > 0


@pytest.mark.not_in_aarch64_guest("strace gives the job too much system time to be stopped")
def test_a_process_that_another_tracer_holds(spawn, some_python, path):
    job = some_python.start("metered.py", 0)
    spawn(tool("strace"), "-f", "-qq", "-o", os.devnull, "-p", job.pid, ready=False)
    wait_for(lambda: status_of(job.pid)["TracerPid"] != "0", "strace has attached")
    with recording(path, job.pid) as recorder:
        recorded(path, '"spin"')
    assert recorder.messages.count("is traced by strace") == 1
