"""Tests of what only aarch64 has: return addresses in a register, signed ones, code whose
frames must be worked out from its instructions, and the cross-built packages."""
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support.crashes import kernel_core
from support.glibcs import GLIBCS, flags_for
from support.installing import ROOT, check_dump
from support.jobs import SCENES, TESTS
from support.product import (PROGRAM, addresses, among, by_name, dump, functions, is_certain,
                             only_thread, run, whole_dump)
from support.recordings import folded, record_ticks
from support.tools import (CACHE, debugger_stack, eu_stack, output_of, stripped_copy,
                           system_python, tool)

on_aarch64 = pytest.mark.only_on("aarch64")
SIGNED = "-mbranch-protection=standard"
NO_TABLES = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
UNKNOWN = "<unknown caller>"


def cross_built(pattern):
    """A file that scripts/cross-build has made."""
    found = list(Path(PROGRAM).parent.glob(pattern))
    return found[0] if found else pytest.skip(f"no {pattern} was built")


@on_aarch64
@pytest.mark.parametrize("flags", [[], ["-fno-plt"], ["-fomit-frame-pointer"], [SIGNED], NO_TABLES],
                         ids=" ".join)
def test_no_caller_of_a_sleeping_leaf_is_skipped_or_passes_for_certain(spawn, build, flags):
    job = spawn(build("leaves.c", *flags), "asleep").settle()
    threads = by_name(dump(job, "--stop", "none"))
    assert functions(threads["direct"])[:3] == ["flock", "lock_file", "direct"]
    assert functions(threads["indirect"])[:3] == ["flock", UNKNOWN, "indirect"]
    assert functions(threads["raw"])[:3] == ["syscall", "await_events", "raw"]
    assert functions(threads["parked"])[:3] == ["syscall", "await_futex", "parked"]
    # eu-stack runs last, because its stop makes the thread in epoll fail with EINTR.
    true_stacks = (debugger_stack if flags in ([SIGNED], NO_TABLES) else eu_stack)(job.pid)
    for name in "direct", "indirect", "raw", "parked":
        thread, expected = threads[name], true_stacks[threads[name]["tid"]]
        assert all(frame.get("guessed") for frame in thread["frames"][1:])
        assert "truncated" not in thread
        assert addresses(thread) == [expected[0], 0 if name == "indirect" else expected[1],
                                     *expected[2:]]


@on_aarch64
def test_a_sleeping_leaf_is_stopped_if_that_is_harmless(spawn, build):
    job = spawn(build("leaves.c"), "asleep").settle()
    threads = by_name(dump(job))
    assert threads["parked"]["read"] == "stopped" and is_certain(threads["parked"])
    assert threads["raw"]["read"] == "asleep" and threads["raw"]["wait"]["kind"] == "epoll"
    assert f"? {UNKNOWN}" in run("--no-lines", job.pid).stdout


@on_aarch64
@pytest.mark.parametrize("flags", [[], ["-mbranch-protection=pac-ret+leaf"], NO_TABLES],
                         ids=" ".join)
def test_every_sample_in_a_leaf_the_plt_or_the_vdso_has_its_true_callers(spawn, build, tmp_path,
                                                                         flags):
    job = spawn(build("leaves.c", *flags), "busy")
    record_ticks(tmp_path / "a.lwps", 400, "-r", 200, "--stop", "all", job.pid)
    stacks = folded("--frames", "all", tmp_path / "a.lwps")
    for stack in stacks:
        assert stack[3:5] == ("main", "call_leaves") and stack.count("call_leaves") == 1, stack
        assert not any("guessed" in frame for frame in stack), stack
    assert {"add_one", "__kernel_clock_gettime"} <= {stack[-1] for stack in stacks}


@on_aarch64
def test_a_sample_in_lazy_binding_has_its_true_callers(spawn, build, tmp_path):
    """With LD_BIND_NOT, every call of a library's function goes through the dynamic loader."""
    job = spawn(build("leaves.c", "-Wl,-z,lazy"), "busy", env={"LD_BIND_NOT": "1"})
    record_ticks(tmp_path / "a.lwps", 1000, "-r", 200, "--stop", "all", job.pid)
    stacks = [stack for stack in folded("--frames", "all", tmp_path / "a.lwps")
              if "_dl_runtime_resolve" in stack]
    assert {stack[:6] for stack in stacks} == {
        ("_start", "__libc_start_main", "__libc_start_call_main", "main", "call_leaves",
         "_dl_runtime_resolve")}
    assert {"_dl_runtime_resolve", "do_lookup_x"} <= {stack[-1] for stack in stacks}


@on_aarch64
@pytest.mark.parametrize("glibc", GLIBCS)
def test_a_sleep_in_the_first_use_of_a_thread_local_has_its_true_callers(spawn, build, glibc):
    library = build("thread_local.c", "-DLIBRARY", "-shared", "-fPIC", *flags_for(glibc))
    job = spawn(build("thread_local.c", "-rdynamic", "-ldl", *flags_for(glibc)), library).settle()
    thread = only_thread(job)
    names = functions(thread)
    start = names.index("_dl_tlsdesc_dynamic")
    assert names[start + 1:start + 4] == ["use_variable", "call_library", "main"]
    assert is_certain(thread)


@on_aarch64
@pytest.mark.parametrize("program", ["nested-calls", "nested-calls-no-fp"])
def test_no_sample_skips_a_caller_in_code_from_clang(spawn, tmp_path, program):
    """The tables of clang 14 leave out prologues and epilogues, where this job is half the time."""
    job = spawn(cross_built(program))
    record_ticks(tmp_path / "a.lwps", 600, "-r", 200, "--stop", "all", job.pid)
    calls = "main", "first", "second", "third", "leaf"
    stacks = {stack[3:] for stack in folded("--frames", "all", tmp_path / "a.lwps")}
    assert stacks == {calls[:depth] for depth in range(1, 6)}


@on_aarch64
@pytest.mark.parametrize("protection", ["standard", "pac-ret+leaf+b-key"])
def test_signed_return_addresses_live_and_in_a_core(spawn, build, tmp_path, protection):
    assert " paca " in Path("/proc/cpuinfo").read_text()
    program = build("stacks.c", f"-mbranch-protection={protection}")
    assert "\tpaci" in output_of("objdump", "-d", program)
    job = spawn(program, "handler", cwd=tmp_path).settle()
    thread = only_thread(job)
    order = ["park", "handler", "signalled", "middle", "outer", "main", "_start"]
    assert among(thread, order) == order and is_certain(thread)
    assert addresses(only_thread(job, "--stop", "none")) == addresses(thread)
    [process] = whole_dump("--core", kernel_core(job, tmp_path, signal.SIGQUIT))["processes"]
    assert addresses(process["threads"][0]) == addresses(thread)


@on_aarch64
@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-O0", SIGNED])
@pytest.mark.parametrize("scene", ["handler", "grown-frame"])
def test_code_with_symbols_but_no_tables_has_the_stack_that_tables_give(spawn, build, scene, flag):
    expected, found = (only_thread(spawn(build("stacks.c", flag, *more), scene).settle(),
                                   "--stop", "all") for more in ([], NO_TABLES))
    assert functions(found) == functions(expected) and is_certain(found)


@on_aarch64
def test_code_with_neither_symbols_nor_tables_is_guessed_by_its_frame_records(spawn, build):
    program = build("stacks.c", *NO_TABLES)
    expected, found = (only_thread(spawn(path, "plain").settle())
                       for path in (program, stripped_copy(program, "stacks")))
    assert [frame["offset"] for frame in found["frames"]] \
        == [frame["offset"] for frame in expected["frames"]]
    assert [bool(frame.get("guessed")) for frame in found["frames"][:3]] == [False, False, True]


@on_aarch64
def test_the_unknown_caller_is_not_taken_for_own_code(spawn, tmp_path):
    lock = tmp_path / "lock"
    holder, waiter = (spawn(system_python(), SCENES / "lock_file.py", "flock", lock).settle()
                      for _ in range(2))
    whole = whole_dump(waiter.pid)
    [thread] = whole["processes"][0]["threads"]
    assert functions(thread)[:2] == ["flock", UNKNOWN] and thread["frames"][1]["guessed"]
    assert thread["wait"]["owner"]["pid"] == holder.pid
    assert not {"truncated", "approximate"} & set(thread)
    assert "in acquire (lock_file.py:15)" in whole["summary"][0]["text"]
    assert UNKNOWN not in whole["summary"][0]["text"]


@on_aarch64
def test_an_old_kernel_is_asked_whether_it_shows_a_calls_first_argument(build):
    """setarch gives the kernel an old version, and the filter takes away a request of Linux 5.3."""
    old = [tool("setarch"), "--uname-2.6"]
    lacking = [*old, build("forbid_reads.c", "-DCALL=SYS_ptrace", "-DFIRST=0x420e")]
    crash = "watch", "--no-lines", "--", "sh", "-c", "kill -SEGV $$"
    watched, refused = (run(*crash, prefix=prefix, status=None) for prefix in (old, lacking))
    assert "SIGSEGV" in watched.stdout + watched.stderr and "cannot watch" not in watched.stderr
    assert "cannot watch for crashes" in refused.stderr and "before Linux 5.3" in refused.stderr


@pytest.mark.only_on("x86_64")
@pytest.mark.parametrize("name", ["python-3.9/bin/python3.9", "python-3.14/bin/python3.14"])
def test_frames_worked_out_from_code_equal_the_tables_of_a_real_program(build, name):
    """This runs outside the guests, where it is far quicker."""
    source, program = TESTS.parent / "src", CACHE / "aarch64" / "envs" / name
    if not program.exists():
        pytest.skip(f"there is no {program}")
    parts = ["arch/frame_analysis_aarch64", "arch/address_tracker_aarch64", "base/arena"]
    checker = build("check_frames.c", "-I", source.parent / "include",
                    *(source / f"{part}.c" for part in parts), "-ldw", "-lelf")
    *differences, totals = output_of(checker, program).splitlines()
    agreeing, unknown = map(int, totals.split())
    assert differences == [] and agreeing > 300000 and unknown < agreeing / 1000


def test_the_dumps_and_recordings_of_both_processors_are_merged():
    data = TESTS / "data"
    text = run("report", data / "dump-schema-1-aarch64.json", data / "dump-schema-1.json").stdout
    assert "blocked in load_batch (job.py:7)" in text and f"? {UNKNOWN}" in text
    assert "_ctypes.cpython-311-x86_64-linux-gnu.so" in text
    paths = data / "recording-1-aarch64.lwps", data / "recording-1.lwps"
    apart = [folded("--frames", "python", path) for path in paths]
    together = folded("--frames", "python", *paths)
    assert {stack[-1] for stack in together} == {stack[-1] for part in apart for stack in part}
    assert {"load_batch", "spin_until"} <= {stack[-1] for stack in together}


@on_aarch64
def test_the_cross_built_unit_tests_pass():
    assert "PASSED" in output_of(cross_built("unit-tests"), stderr=subprocess.STDOUT)


@on_aarch64
def test_the_cross_built_wheel(hung, tmp_path):
    wheel = cross_built("packages/lwpstack-*manylinux2014_aarch64*.whl")
    shutil.unpack_archive(wheel, tmp_path, "zip")
    [program], [notices] = tmp_path.glob("*/scripts/lwpstack"), tmp_path.glob("*/THIRD-PARTY-*")
    program.chmod(0o755)
    check_dump(hung, program)
    assert output_of(program, "--licenses") == notices.read_text()
    assert "libunwind" in notices.read_text()


@on_aarch64
def test_the_cross_built_debian_package(hung, tmp_path):
    package = cross_built("packages/lwpstack_*_arm64.deb")
    assert "libunwind8" in output_of("dpkg-deb", "--field", package, "Depends")
    output_of("dpkg-deb", "--extract", package, tmp_path)
    check_dump(hung, tmp_path / "usr" / "bin" / "lwpstack")


@pytest.mark.only_on("x86_64")
@pytest.mark.parametrize("words, complaint", [
    (["--arch", "riscv64"], "does not run on the processor 'riscv64'"),
    (["--arch"], "does not run on the processor ''"),
    (["--arch=arm64"], "is not a static program for aarch64")])
def test_a_package_for_the_wrong_processor_is_refused(tmp_path, words, complaint):
    result = subprocess.run([ROOT / "scripts" / "package", "wheel", tmp_path, *words], text=True,
                            env={"PATH": "/usr/bin:/bin", "LWPSTACK_STATIC": PROGRAM},
                            capture_output=True)
    assert result.returncode and complaint in result.stderr and not list(tmp_path.iterdir())
