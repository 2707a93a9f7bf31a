"""Tests of the names and lines of code that Cython and Numba have compiled."""
import os
import re
import shutil

import pytest

from support.jobs import TESTS, await_syscall
from support.processor import READ
from support.product import dump, dump_until, functions, only_thread, run
from support.recordings import record_ticks
from support.summaries import costly_lines, summary
from support.tools import from_conda, output_of, tool

SOURCE = TESTS / "programs" / "geo.pyx"
LINES = {
    f"maps.geo.{found[1]}": number
    for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
    if (found := re.search(r"# line: (\S+)", line))
}
WAITING = [f"maps.geo.{name}" for name in ("read_byte", "wait_for", "bytes_of", "Index.look_up")]


@pytest.fixture(scope="module")
def python():
    return from_conda("python-compiled", "python")


@pytest.fixture(scope="module", params=["gcc", "g++"])
def built(python, tmp_path_factory, request):
    """A package with geo.pyx, the file that Cython generates from it, and the module."""
    package = tmp_path_factory.mktemp("cython") / "maps"
    package.mkdir()
    (package / "__init__.py").touch()
    shutil.copy(SOURCE, package)
    is_cpp = request.param == "g++"
    generated = "maps/geo.cpp" if is_cpp else "maps/geo.c"
    output_of(python, "-m", "cython", *["--cplus"] * is_cpp, "maps/geo.pyx", cwd=package.parent)
    output_of(tool(request.param), "-g", "-O0" if is_cpp else "-O2", "-shared", "-fPIC", generated,
              f"-I{python.parent.parent}/include/python3.12", "-o", "maps/geo.so",
              cwd=package.parent)
    return package.parent / generated


@pytest.fixture
def start(spawn, python, built):
    return lambda code, folder=built.parent.parent: spawn(
        python, "-c", f"from maps import geo\nprint('ready', flush=True)\n{code}", cwd=folder)


def waiting_frames(job):
    await_syscall(job.pid, READ)
    return [frame for frame in only_thread(job, lines=True)["frames"]
            if frame.get("function", "").startswith("maps.")]


def test_a_dump_has_the_names_and_the_lines(start):
    job = start("geo.Index().look_up(0)")
    frames = waiting_frames(job)
    assert [(frame["function"], frame["line"]) for frame in frames[:4]] \
        == [(name, LINES[name]) for name in WAITING]
    assert all(
        os.path.samefile(frame["file"], f"/proc/{job.pid}/cwd/maps/geo.pyx") for frame in frames)
    text = run(job.pid).stdout
    assert re.findall(r"^ +(maps\.\S+) +geo.so +geo.pyx:\d+", text, re.MULTILINE) == WAITING
    assert "# line: wait_for" in text and "_pyx" not in text.lower().replace("geo.pyx", "")
    assert "__pyx_f_4maps_3geo_read_byte" in run("--full-names", job.pid).stdout
    assert "maps.geo.Index.look_up" in functions(only_thread(job))


def test_a_profile_has_the_lines_of_the_source(start, tmp_path):
    job = start("points = [1.0] * 10**5\nwhile True: geo.nearest(points, 3)")
    run("record", "-d", "1s", "-o", tmp_path / "job.lwps", job.pid)
    line = costly_lines(summary(
        tmp_path / "job.lwps"))[f"maps.geo.nearest (geo.pyx:{LINES['maps.geo.nearest']})"]
    assert line["source"].endswith("# line: nearest") and line["native"] > line["Python"]


@pytest.mark.parametrize("change", ["missing", "other", "newer"])
def test_no_line_comes_from_another_c_file(start, built, change):
    text, times = built.read_text(), built.stat()
    try:
        built.write_text({"missing": "", "other": "\n" * 7 + text, "newer": text}[change])
        moment = times.st_mtime + 9999 * (change == "newer")
        os.utime(built, (moment, moment))
        frames = waiting_frames(start("geo.wait_for(0)"))
    finally:
        built.write_text(text)
        os.utime(built, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert frames[0]["function"] == WAITING[0]
    assert {os.path.basename(frame["file"]) for frame in frames} == {built.name}


def test_an_installed_package_has_its_c_file_beside_the_module(start, built, tmp_path):
    installed = shutil.copytree(built.parent, tmp_path / "site-packages" / "maps")
    hidden = built.parent.rename(built.parent.with_name("elsewhere"))
    try:
        frame = waiting_frames(start("geo.wait_for(0)", installed.parent))[0]
    finally:
        hidden.rename(built.parent)
    assert (frame["file"], frame["line"]) == (str(installed / "geo.pyx"), LINES[WAITING[0]])


def test_numbas_kernels_are_named(spawn, python, tmp_path):
    job = spawn(python, "-c", """if True:
        import math, numba
        @numba.njit
        def orbit(count):
            x = 0.5
            for _ in range(count):
                x = math.sin(x) + 1
            return x
        orbit(1)
        print("ready", flush=True)
        orbit(10**15)""", env={"OPENBLAS_NUM_THREADS": 1})
    dump_until(job, lambda thread: any(frame["kind"] == "jit" for frame in thread["frames"]))
    assert "__main__.orbit" in functions(dump(job)["threads"][0])
    assert " __main__.orbit " in summary(record_ticks(tmp_path / "job.lwps", 20, job.pid))
