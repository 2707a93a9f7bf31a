"""Tests of reading Python frames, and of placing them among the native frames."""
import json
import re
from types import SimpleNamespace
from itertools import groupby

import pytest

from support.jobs import TESTS, wait_for
from support.processor import IS_ARM
from support.product import (addresses, among, dump, functions, is_certain, only_thread,
                             python_frames, run)
from support.pythons import make_rows
from support.recordings import folded, recording, samples_in
from support.tools import eu_stack, from_conda


@pytest.mark.parametrize("stop", ["safe", "all", "none"])
def test_frames_equal_the_interpreters_own(any_python, stop):
    job = any_python.start("frame_kinds.py").settle()
    expected = json.loads(job.ask())
    threads = {thread["tid"]: thread for thread in dump(job.settle(), "--stop", stop)["threads"]}
    assert list(threads) == job.tids()
    assert python_frames(threads.pop(expected["reporter"]))[0][0] == "serve"
    assert {str(tid): python_frames(thread) for tid, thread in threads.items()} \
        == expected["stacks"]
    assert not any("truncated" in thread or "approximate" in thread for thread in threads.values())


def check_addresses(python, job, threads):
    """2.7 for aarch64 has no unwind tables. eu-stack follows its frame records, but repeats the
    first frame in it, and is lost at the next that has a table."""
    expected = eu_stack(job.pid)
    assert [thread["tid"] for thread in threads] == list(expected)
    for thread in threads:
        found, true = addresses(thread), expected[thread["tid"]]
        if IS_ARM and python.version < (3, 0):
            found, true = ([address for address, _ in groupby(stack)] for stack in (found, true))
            assert len(true) >= len(found) - 3
            found, true = found[:-3], true[:len(found) - 3]
        assert found == true


def test_native_addresses_equal_eu_stacks(any_python):
    job = any_python.start("frame_kinds.py").settle()
    threads = dump(job, lines=True)["threads"]
    # eu-stack runs second, because its stop makes the thread in epoll fail with EINTR.
    check_addresses(any_python, job, threads)


def test_version_is_the_interpreters_own(python):
    job = python.start("sized.py", 0, 1)
    assert dump(job)["python"] == {"version": python.release}


def test_non_ascii_names_reach_the_text(python):
    text = run("--no-lines", python.start("frame_kinds.py").settle().pid).stdout
    names = [] if python.version < (3, 0) else ["py größe", "py 读取", "py 𠀀"]
    for name in ["/données/café.py:2", "/数据/加载.py:2", "/😀.py:2", *names]:
        assert name in text


@pytest.mark.parametrize("lines", [False, True])
def test_python_and_c_alternate_in_call_order(any_python, crossing, lines):
    job = any_python.start("crossings.py", crossing, "woven").settle()
    order = ["block_in_c", "innermost", "cross_over", "cross_twice", "produce", "consume", "helper",
             "cross_over", "woven", "<module>"]
    thread = only_thread(job, lines=lines)
    assert among(thread, order) == order
    assert is_certain(thread)


def test_each_python_frame_is_right_above_an_evaluator(any_python, crossing):
    frames = only_thread(any_python.start("crossings.py", crossing, "woven"))["frames"]
    below = {frame.get("function"): outer.get("function")
             for frame, outer in zip(frames, frames[1:])}
    evaluator = "PyEval_EvalFrameEx" if any_python.version < (3, 6) else "_PyEval_EvalFrameDefault"
    for name in "innermost", "helper", "<module>":
        assert below[name] in (evaluator, None)
    assert below["consume"] in (("helper",) if any_python.version >= (3, 11) else (evaluator, None))


def test_many_calls_between_python_and_c_keep_their_order(python, crossing):
    thread = only_thread(python.start("crossings.py", crossing, "many").settle())
    turn = ["<lambda>", "cross_over", "many"]
    assert among(thread, turn) == turn * 41


def test_python_on_an_alternate_signal_stack(python, crossing):
    thread = only_thread(python.start("crossings.py", crossing, "by_signal").settle())
    order = ["innermost", "cross_handler", "<signal handler called>", "cross_by_signal",
             "by_signal"]
    assert among(thread, order) == order
    assert is_certain(thread)


def test_python_frames_survive_a_failed_unwind(python, crossing):
    thread = only_thread(python.start("crossings.py", crossing, "smashed").settle())
    assert functions(thread)[-3:] == ["smash_and_block", "smashed", "<module>"]
    assert list(thread["truncated"]) == ["native"]


@pytest.mark.parametrize("damage, reason", [("loop", "loop"), ("wild", "0x1000"),
                                            ("alien", "no sound frame")])
def test_a_corrupt_chain_is_cut_and_marked(python, damage, reason):
    job = python.start("corrupt.py", damage).settle()
    thread = only_thread(job)
    assert [frame[0] for frame in python_frames(thread)] == ["park", "inner", "middle"]
    assert reason in thread["truncated"]["python"]
    check_addresses(python, job, [thread])
    assert "Python frames are incomplete: corrupt chain" in run("--no-lines", job.pid).stdout


def test_nobody_holds_the_gil_when_all_sleep(python):
    threads = dump(python.start("sized.py", 2, 1).settle())["threads"]
    assert [thread.get("gil") for thread in threads] == [None] * 4


def test_a_forked_child_shows_no_frames_of_its_parents_threads(python):
    child = SimpleNamespace(pid=int(python.start("forked.py").read_line()))
    main, native = dump(child)["threads"]
    assert python_frames(main)[-1][0] == "<module>"
    assert python_frames(native) == []


def is_one_chain(names):
    """Whether the names, outermost first, are the start of one call chain of two_chains.py."""
    chains = [["<module>", "left_1", "<lambda>", "left_2", "left_3"],
              ["<module>", "right_1", "right_2", "right_3"], ["<module>", "say"]]
    return any(names == chain[:len(names)] for chain in chains)


def test_a_busy_thread_never_shows_a_mixture(python):
    job = python.start("two_chains.py")
    seen = []

    def has_seen_enough():
        thread = only_thread(job)
        seen.append([frame[0] for frame in reversed(python_frames(thread))])
        assert is_one_chain(seen[-1]) and not {"approximate", "truncated"} & set(thread), thread
        return len(seen) >= 20 and {"left_1", "right_1"} <= set().union(*seen)

    wait_for(has_seen_enough, "both chains have been seen")


def test_two_thousand_samples_of_a_busy_thread_show_no_mixture(python, tmp_path):
    job = python.start("two_chains.py")
    with recording(tmp_path / "a.lwps", "-r", 10000, job.pid):
        wait_for(lambda: (tmp_path / "a.lwps").read_text().count('"set"') >= 2000, "it has them")
    stacks = folded("--frames", "python", tmp_path / "a.lwps")
    assert all(is_one_chain([name.split(".")[-1] for name in stack]) for stack in stacks
               if stack[0] != "[incomplete stack]"), stacks
    assert samples_in(stacks, "[incomplete stack]") < sum(stacks.values()) / 50
    assert samples_in(stacks, "left_1") and samples_in(stacks, "right_1")


def test_a_running_thread_has_python_frames_without_a_stop(python):
    main = dump(python.start("metered.py", 0).await_spin(), "--stop", "none")["threads"][0]
    assert main["read"] == "running"
    assert [frame[0] for frame in python_frames(main)] == ["spin"] + ["descend"] * 28 + ["<module>"]
    # A perf sample adds native frames only if the thread happens not to advance meanwhile.
    assert "__libc_start_main" in functions(main) or "not stopped" in main["truncated"]["native"]


def test_deep_recursion_is_whole_in_json_and_folded_in_text(python):
    job = python.start("sized.py", 0, 20000).settle()
    thread = dump(job)["threads"][1]
    assert functions(thread).count("descend") == 20001
    assert is_certain(thread)
    text = run(job.pid).stdout
    assert "the frame above repeats 19999 more times" in text
    assert len(text.splitlines()) < 60
    assert len(run("--frames", "all", job.pid).stdout.splitlines()) < 200


def test_two_thousand_threads(some_python):
    job = some_python.start("sized.py", 2000, 1).settle()
    threads = dump(job)["threads"]
    assert sorted(thread["tid"] for thread in threads) == sorted(job.tids())
    assert all(python_frames(thread)[0][0] == "park" and is_certain(thread) for thread in threads)
    assert "\n2000 threads " in run("--no-lines", job.pid).stdout


def test_an_unknown_version_gets_native_frames_and_a_message(spawn, build):
    program = build("future_python.c", "-Wl,-E")
    result = run("-f", "json", spawn(program).settle().pid)
    [process] = json.loads(result.stdout)["processes"]
    assert "CPython 3.99.1 is not supported" in result.stderr
    assert process["python"] == {"version": "3.99.1"}
    assert "main" in functions(process["threads"][0])


@pytest.mark.only_on("x86_64")
@pytest.mark.parametrize("processor", ["x86_64", "aarch64"])
def test_layouts_equal_the_headers(processor):
    assert make_rows(processor) \
        == (TESTS.parent / "src" / "python" / f"layouts_{processor}.inc").read_text()


def test_a_hung_tensorflow_job_fits_on_two_screens(spawn):
    job = spawn(from_conda("tensorflow", "python"), TESTS / "scenes" / "tf_hang.py")
    order = ["tensorflow::DirectSession::Run", "train"]
    threads = dump(job.await_hang(job.pid), lines=True)["threads"]
    assert "nsync::nsync_cv_wait_with_deadline" in functions(threads[0])
    assert {thread["tid"]: addresses(thread) for thread in threads} == eu_stack(job.pid)
    assert len(threads) >= 86 and all(map(is_certain, threads))

    lines = run(job.pid).stdout.splitlines()
    heads = [line.split()[0] for line in lines if re.match(r"Thread |\d+ threads ", line)]
    assert sum(1 if head == "Thread" else int(head) for head in heads) == len(threads)
    assert len(lines) <= 100
    assert [name for line in lines for name in order
            if re.match(rf"  (py|  ) {name} ", line)] == order
