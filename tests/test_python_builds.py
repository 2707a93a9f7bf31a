"""Tests of unusual builds and states of CPython, and of decoding its line tables."""
import itertools
import json
import os

import pytest

from support.jobs import SCENES, TESTS, await_cpu_use, wait_for
from support.product import (among, dump, dump_until, functions, is_certain, only_thread,
                             python_frames, run)
from support.pythons import ROWS, Python, chosen, home_of, strip_python
from support.tools import find_python, output_of


@pytest.fixture
def helper(build):
    return build("subinterpreter.c", "-shared", "-fPIC")


def names(thread):
    return [frame[0] for frame in python_frames(thread)]


@pytest.mark.parametrize("version", chosen([row for row in ROWS if not row.endswith("t")]))
@pytest.mark.left_out_of_ci
def test_line_tables_give_the_interpreters_lines_for_its_standard_library(build, version):
    source = TESTS.parent / "src"
    checker = build("check_lines.c", "-I", source, "-I", source.parent / "include",
                    *(source / f"{name}.c" for name in
                      ("python/line_table", "python/layout", "base/reader", "base/arena")))
    tables = output_of(find_python(version), SCENES / "line_tables.py")
    right, wrong = map(int, output_of(checker, *version.split("."), input=tables).split())
    assert right > 100000 and wrong == 0


def test_a_subinterpreters_frames_are_above_its_callers(python, helper):
    thread = only_thread(python.start("subinterpreters.py", helper, "nested").settle())
    order = ["guest", "<module>", "run_in_interpreter", "host", "nested", "<module>"]
    assert among(thread, order) == order
    assert is_certain(thread)


def test_a_subinterpreter_is_not_shown_on_the_thread_that_only_made_it(python, helper):
    main, other = dump(python.start("subinterpreters.py", helper, "borrowed").settle())["threads"]
    assert names(main) == ["park", "borrowed", "<module>"] and is_certain(main)
    assert names(other)[:3] == ["guest", "<module>", "host"] and is_certain(other)


@pytest.mark.parametrize("version", ["3.13", "3.14", "3.15"])
def test_each_interpreters_own_gil_has_its_own_holder(spawn, helper, version):
    job = Python(spawn, find_python(version)).start("subinterpreters.py", helper, "own_gils")
    await_cpu_use(*job.tids())
    threads = dump(job)["threads"]
    assert [thread.get("gil") for thread in threads] == ["holds"] * 2
    assert names(threads[1])[:2] == ["<module>", "enrolled"]


def test_an_interpreter_that_is_ending_and_one_that_has_ended(python, helper):
    job = python.start("subinterpreters.py", helper, "ending").settle()
    assert names(only_thread(job))[0] == "farewell"
    assert job.ask() == "ready"
    thread = only_thread(job.settle())
    assert "after_the_end" in functions(thread)
    assert names(thread) == [] and is_certain(thread) and "gil" not in thread


def test_an_interpreter_is_read_at_any_moment_from_its_start_to_its_end(python, tmp_path):
    path = tmp_path / "life.lwps"

    def recorded_frames():
        """On a busy machine, the interpreter can end before the first sample."""
        result = run("record", "--force", "--no-lines", "-r", 5000, "-o", path, "--",
                     python.program, "-c", "import argparse, threading")
        assert result.stderr == ""
        lines = [json.loads(line) for line in path.read_text().splitlines() if '"python",' in line]
        return [line for line in lines if "frame" in line]

    frames = wait_for(recorded_frames, "a recording has Python frames")
    assert all(frame["function"].strip("<>").replace(" ", "_").isidentifier()
               and frame["file"].endswith((".py", ">")) for frame in frames)
    run("report", path)


def test_an_interpreter_that_has_not_started_has_native_frames(python, spawn, build):
    stopper = build("before_main.c", "-shared", "-fPIC")
    job = spawn(python.program, "-c", "print('ready'); import os; os.read(0, 1)",
                env={"LD_PRELOAD": stopper, "PYTHONUNBUFFERED": 1}).settle()
    thread = only_thread(job)
    assert "before_main" in functions(thread) and names(thread) == []
    assert job.ask() == "ready"
    assert names(only_thread(job.settle())) == ["<module>"]


@pytest.mark.parametrize("version", ["3.8", "3.9", "3.10"])
def test_the_evaluators_cold_part_is_known_without_its_name(spawn, version):
    def frames_of(python):
        threads = dump(python.start("cold_opcodes.py").settle(), "--full-names")["threads"]
        assert all(map(is_certain, threads))
        return [[(frame["kind"], frame.get("offset") or frame["function"])
                 for frame in thread["frames"]] for thread in threads], threads

    named, threads = frames_of(Python(spawn, find_python(version)))
    assert any("EvalFrameDefault" in (name or "") and "cold" in name
               for thread in threads for name in functions(thread))
    assert frames_of(Python(spawn, *strip_python(version)))[0] == named


@pytest.mark.parametrize("linking", ["-Wl,-E", "-Wl,-E,-s"], ids=["named", "stripped"])
def test_a_renamed_evaluator_is_recognised(spawn, build, crossing, tmp_path, linking):
    """Link-time optimisation can leave the eval function under a local name with a suffix."""
    home = home_of("2.7")
    [library] = home.glob("lib/python*/config*/libpython*.a")
    output_of("objcopy", "--redefine-sym", "PyEval_EvalFrameEx=PyEval_EvalFrameEx.constprop.7",
              library, tmp_path / "clone.a")
    (tmp_path / "script").write_text("{ local: PyEval_EvalFrameEx.*; };")
    program = build("python_stub.c", linking, f"-Wl,--version-script={tmp_path}/script", "-no-pie",
                    "-fno-lto", tmp_path / "clone.a", "-lm", "-ldl", "-lutil")
    job = Python(spawn, program, {"PYTHONHOME": home}).start("crossings.py", crossing, "woven")
    thread = only_thread(job.settle())
    order = ["innermost", "cross_over", "cross_twice", "produce", "helper", "cross_over", "woven"]
    assert among(thread, order) == order and is_certain(thread)
    assert ("PyEval_EvalFrameEx" in functions(thread)) == (linking == "-Wl,-E")


@pytest.mark.parametrize("version", ["3.14", "3.15"])
def test_frames_keep_their_order_around_the_jits_code(spawn, version):
    job = Python(spawn, find_python(version)).start("jit_loop.py", env={"PYTHON_JIT": 1}).settle()
    thread = only_thread(job)
    kinds = [frame["function"] if frame["kind"] == "python" else frame["kind"]
             for frame in thread["frames"] if frame["kind"] != "native"]
    assert [kind for kind, _ in itertools.groupby(kinds)] \
        == ["rest", "jit", "loop", "<lambda>", "outer", "<module>"]
    assert functions(thread)[functions(thread).index("<lambda>") + 1] == "_PyEval_EvalFrameDefault"
    assert "Py_RunMain" in functions(thread) and not {"approximate", "truncated"} & set(thread)


def test_a_frame_that_runs_in_the_jits_code_has_no_line(spawn):
    job = spawn(find_python("3.15"), "-uc", """if True:
        def spin():
            total = 0.0
            for number in range(10**15):
                total += 1.5
        print("ready")
        spin()""", env={"PYTHON_JIT": 1})
    main = dump_until(job, lambda main: main["frames"][0]["kind"] == "jit")[0]
    assert python_frames(main) == [["spin", "<string>", None], ["<module>", "<string>", 7]]


@pytest.mark.parametrize("version", ["3.12", "3.13"])
def test_the_trampolines_for_perf_are_unwound_through(spawn, crossing, version):
    python = Python(spawn, find_python(version), {"PYTHONPERFSUPPORT": 1})
    job = python.start("crossings.py", crossing, "woven").settle()
    try:
        thread = only_thread(job)
    finally:
        os.unlink(f"/tmp/perf-{job.pid}.map")
    order = ["innermost", "cross_twice", "produce", "helper", "woven", "<module>", "Py_RunMain"]
    assert among(thread, order) == order and not {"approximate", "truncated"} & set(thread)
    assert any(name.startswith("py::helper:") for name in functions(thread) if name)


@pytest.mark.parametrize("stop", ["safe", "none"])
def test_an_interpreter_on_musl(spawn, build, stop):
    home = home_of("3.4")
    [library] = home.glob("lib/python*/config*/libpython*.a")
    program = build("python_stub.c", TESTS / "programs" / "glibc_shims.c", "-DWIDE_ARGUMENTS",
                    "-static", library, compiler="musl-gcc")
    job = spawn(program, "-c", """if True:
        import _thread, os
        def stay(): os.read(os.pipe()[0], 1)
        def other(): os.write(1, b"ready\\n"); stay()
        _thread.start_new_thread(other, ())
        stay()""", env={"PYTHONHOME": home}).settle()
    assert [names(thread) for thread in dump(job, "--stop", stop)["threads"]] \
        == [["stay", "<module>"], ["stay", "other"]]


def test_numpy_has_the_python_line_above_the_blas_frames(spawn):
    job = spawn("/usr/bin/python3", "-uc", """if True:
        import numpy
        def multiply(matrix):
            return matrix @ matrix
        matrix = numpy.ones((1500, 1500))
        print("ready")
        while True: multiply(matrix)""", env={"OPENBLAS_NUM_THREADS": 1})
    thread = dump_until(job, lambda main: "blas" in main["frames"][0].get("module", ""))[0]
    order = ["cblas_dgemm", "multiply", "<module>", "_start"]
    assert among(thread, order) == order
    assert python_frames(thread)[0] == ["multiply", "<string>", 4] and "truncated" not in thread
