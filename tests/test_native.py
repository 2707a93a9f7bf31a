"""Tests of unwinding native stacks, and of the names and source lines of their frames."""
import collections
import os
import re
import shutil
import signal

import pytest

from support.jobs import wait_for
from support.processor import IS_ARM, by_processor
from support.product import (addresses, among, dump, dump_until, functions, is_certain, only_thread,
                             run)
from support.recordings import read_lines, recording, ticks_taken
from support.tools import debugger_stack, eu_stack, find_python, marked_line, output_of

OMIT, KEEP = "-fomit-frame-pointer", "-fno-omit-frame-pointer"
SIGNAL = "<signal handler called>"


@pytest.fixture
def stacks(spawn, build):
    def start(scene, *flags, **settings):
        job = spawn(build("stacks.c", *(flags or [OMIT])), scene, env=settings)
        return job if scene == "vdso" else job.settle()
    return start


def own_frames(thread):
    return [frame for frame in thread["frames"] if frame.get("module", "").endswith("/stacks")]


def source_lines(thread):
    return [(frame["function"], os.path.basename(frame["file"]), frame["line"], "inlined" in frame)
            for frame in own_frames(thread)[1:4]]


def expected_lines():
    return [(name, "stacks.c", marked_line("stacks.c", name), name == "inlined")
            for name in ("inlined", "middle", "outer")]


@pytest.mark.parametrize("flags", [[OMIT], [KEEP], ["-no-pie"], ["-O0"]], ids=" ".join)
@pytest.mark.parametrize("scene, inner", [
    ("plain", ["park"]),
    ("handler", ["park", "handler", SIGNAL, "signalled"]),
    ("alternate-stack", ["park", "handler", SIGNAL, "signalled_elsewhere"]),
    ("trap", ["park", "handler", SIGNAL, "trap_at_entry", "trap"]),
])
def test_stack_equals_eu_stacks(stacks, scene, inner, flags):
    job = stacks(scene, *flags)
    thread = only_thread(job)
    order = inner + ["middle", "outer", "main", "_start"]
    assert among(thread, order) == order
    assert is_certain(thread)
    reference = eu_stack if scene == "plain" else debugger_stack
    assert addresses(thread) == reference(job.pid)[job.pid]


def test_a_coroutine_ends_at_its_own_root(stacks):
    thread = only_thread(stacks("coroutine"))
    assert functions(thread)[1:-1] == ["park", "middle", "outer", "plain"]
    assert is_certain(thread)


def test_unwinding_from_inside_the_vdso(stacks):
    job = stacks("vdso")
    [thread] = dump_until(job, lambda main: main["frames"][0].get("module") == "[vdso]")
    order = ["tell_time", "middle", "outer", "main", "_start"]
    assert among(thread, order) == order
    assert is_certain(thread)


@pytest.mark.parametrize("address", [0, 0xDEADBEEF000])
def test_unwinding_from_a_jump_to_a_bad_address(stacks, address):
    job = stacks("wild-jump", ADDRESS=address)
    thread = only_thread(job)
    at = functions(thread).index(SIGNAL)
    assert thread["frames"][at + 1] == {"kind": "native", "address": hex(address)}
    assert functions(thread)[at + 2:at + 5] == ["jump_wild", "middle", "outer"]
    assert all(frame.get("guessed") for frame in thread["frames"][at + 2:])
    assert "truncated" not in thread
    assert "   ? jump_wild" in run("--no-lines", job.pid).stdout


@pytest.mark.parametrize("flags", [[OMIT], [KEEP], ["-O0"]], ids=" ".join)
@pytest.mark.parametrize("scene", ["epoll", "grown-frame", "epoll-alternate-stack"])
def test_a_thread_read_asleep_has_the_stack_that_a_stop_shows(stacks, scene, flags):
    job = stacks(scene, *flags)
    thread = only_thread(job)
    assert thread["read"] == "asleep" and "truncated" not in thread
    reference = debugger_stack if "alternate" in scene else eu_stack
    assert addresses(thread) == reference(job.pid)[job.pid]
    # On aarch64, epoll_wait has stored the frame pointer where its table says.
    if flags != [OMIT] and not IS_ARM:
        assert thread["frames"][-1].get("guessed")


@pytest.mark.only_on("x86_64")
def test_a_sleeping_thread_is_stopped_if_that_avoids_a_guess(spawn, build):
    job = spawn(build("sleepers.c", "-O0"), "pause", "epoll").settle()
    _, pausing, polling = dump(job)["threads"]
    assert pausing["read"] == "stopped" and is_certain(pausing)
    assert polling["read"] == "asleep" and not is_certain(polling)


@pytest.mark.parametrize("address", [0, 0x4141414141414141])
def test_a_smashed_return_address_cuts_the_stack(stacks, address):
    thread = only_thread(stacks("smashed", KEEP, ADDRESS=address))
    assert functions(thread)[1:] == ["park", "smash_return"]
    assert thread["truncated"]["native"].startswith("corrupt stack")
    assert thread["truncated"]["native"].endswith(hex(address % by_processor(1 << 64, 1 << 47)))


def test_a_return_address_that_follows_no_call_is_not_shown(spawn, build):
    program = build("stacks.c", KEEP, "-no-pie")
    [address] = [line.split()[0] for line in output_of("nm", program).splitlines()
                 if line.endswith(" outer")]
    thread = only_thread(spawn(program, "smashed", env={"ADDRESS": int(address, 16) + 1}).settle())
    assert functions(thread)[1:] == ["park", "smash_return"]
    assert "no call returns to" in thread["truncated"]["native"]


@pytest.mark.only_on("x86_64")
def test_looping_frames_cut_the_stack(stacks):
    job = stacks("looping", KEEP)
    thread = only_thread(job)
    assert functions(thread)[1:] == ["park", "loop_frames", "middle"]
    assert "loop" in thread["truncated"]["native"]
    assert "[native frames are missing: corrupt stack" in run("--no-lines", job.pid).stdout


def test_generated_code_with_no_frame_pointer_is_scanned_through(stacks):
    thread = only_thread(stacks("opaque"))
    assert functions(thread)[1:6] == ["park", None, "run_opaque_code", "middle", "outer"]
    assert thread["frames"][3]["guessed"] and "truncated" not in thread


def test_code_that_cannot_be_unwound_cuts_the_stack(stacks):
    thread = only_thread(stacks("dead-end"))
    assert functions(thread)[1:] == ["park", None]
    assert thread["truncated"]["native"] \
        == "no unwind information at " + thread["frames"][-1]["address"]


@pytest.mark.only_on("x86_64")
def test_frames_found_by_frame_pointer_are_marked(stacks):
    thread = only_thread(stacks("plain", KEEP, "-fno-asynchronous-unwind-tables"))
    assert [(frame["function"], "guessed" in frame) for frame in own_frames(thread)[:3]] \
        == [("park", False), ("middle", True), ("outer", True)]


@pytest.mark.parametrize("compiler, flag", [
    ("gcc", "-g"), ("gcc", "-gdwarf-2"), ("gcc", "-gdwarf-4"), ("gcc", "-gdwarf64"), ("gcc", "-gz"),
    ("gcc", "-gz=zlib-gnu"), ("gcc", "-flto"), ("clang", "-g")])
def test_source_lines_and_inlined_frames(spawn, build, compiler, flag):
    job = spawn(build("stacks.c", "-g", flag, compiler=compiler), "plain").settle()
    assert source_lines(only_thread(job, lines=True)) == expected_lines()
    assert not any("line" in frame or "inlined" in frame for frame in only_thread(job)["frames"])


# conda-forge's 3.9 for aarch64 has no line table.
@pytest.mark.parametrize("version", ["3.13t" if IS_ARM else "3.9", "3.13"])
def test_the_lines_of_a_large_optimised_program_equal_elfutils(spawn, tmp_path, version):
    job = spawn(find_python(version), "-uc", "import decimal, pydoc\nprint('ready')\n"
                                             "while True: pydoc.render_doc(decimal)")
    program = os.readlink(f"/proc/{job.pid}/exe")
    with recording(tmp_path / "a.lwps", "-r", 5000, job.pid, lines=True) as recorder:
        wait_for(lambda: ticks_taken(tmp_path / "a.lwps") >= 1000, "it has enough samples")
        # Ctrl-C would leave a guest too little time to finish reading a line table.
        os.kill(job.pid, signal.SIGKILL)
        wait_for(lambda: recorder.poll() is not None, "the recording has ended")
    lines = read_lines(tmp_path / "a.lwps")
    frames = {line["frame"]: line for line in lines if "frame" in line}
    tops = {line["stack"]: frames[line["top"]] for line in lines if "stack" in line}
    running = [tops[sample[1]] for line in lines for sample in line.get("set", [])
               if sample[1] and sample[2][0] == "R"]
    by_module = collections.defaultdict(dict)
    for frame in running:
        if "line" in frame and "module" in frame:
            by_module[frame["module"]][frame["offset"]] = f"{frame['file']}:{frame['line']}"
    assert len(by_module[program]) > 20
    for module, places in by_module.items():
        known = output_of("eu-addr2line", "-e", module, *places, env={"DEBUGINFOD_URLS": ""})
        theirs = re.findall(r"^(.*?:\d+)", known, re.MULTILINE)
        # eu-addr2line puts the compilation directory before a relative path.
        assert [place[-len(ours):] for place, ours in zip(theirs, places.values(), strict=True)] \
            == list(places.values())


def split_off_debug_file(program, folder, place="."):
    (folder / place).mkdir(exist_ok=True)
    output_of("objcopy", "--only-keep-debug", program, folder / place / "stacks.debug")
    output_of("objcopy", "--strip-all", f"--add-gnu-debuglink={folder / place}/stacks.debug",
              program, folder / "stacks")
    return folder / "stacks"


@pytest.mark.parametrize("place", [".", ".debug"])
@pytest.mark.parametrize("identity", ["-Wl,--build-id", "-Wl,--build-id=none"])
def test_a_linked_debug_file_is_used_only_if_it_matches(spawn, build, tmp_path, place, identity):
    program = split_off_debug_file(build("stacks.c", "-g", identity), tmp_path, place)
    job = spawn(program, "plain").settle()
    assert source_lines(only_thread(job, lines=True)) == expected_lines()
    shutil.copy(build("stacks.c", "-g", "-O0", identity), tmp_path / place / "stacks.debug")
    frames = own_frames(only_thread(job, lines=True))
    assert frames and not any("function" in frame or "line" in frame for frame in frames)


def test_debug_files_that_share_parts_through_dwz(spawn, build, tmp_path):
    for name in "one", "two":
        shutil.copy(build("stacks.c", "-g"), tmp_path / name)
    output_of("dwz", "-m", "common", "one", "two", cwd=tmp_path)
    job = spawn(split_off_debug_file(tmp_path / "one", tmp_path), "plain").settle()
    assert source_lines(only_thread(job, lines=True)) == expected_lines()


def test_libcs_debug_file_is_found_by_build_id(stacks):
    frame = only_thread(stacks("plain"), lines=True)["frames"][0]
    assert f"Build ID: {frame['build_id']}" in output_of("readelf", "-n", frame["module"])
    if not os.path.exists(f"/usr/lib/debug/.build-id/{frame['build_id'][:2]}/"
                          f"{frame['build_id'][2:]}.debug"):
        pytest.skip("libc's debug file is not installed")
    place = output_of("addr2line", "-e", frame["module"], hex(int(frame["offset"], 16) - 1))
    assert os.path.basename(place.split()[0]) \
        == f"{os.path.basename(frame['file'])}:{frame['line']}"


def test_code_with_no_symbol_never_gets_a_neighbours_name(spawn, build, tmp_path):
    program = build("stacks.c", "-Wl,-E")
    output_of("strip", program, "-o", tmp_path / "stacks")
    job = spawn(tmp_path / "stacks", "plain").settle()
    frames = own_frames(only_thread(job))
    assert [frame.get("function") for frame in frames] \
        == [None, None, "outer", None, "main", "_start"]
    offsets = [hex(int(frame["offset"], 16) - 1) for frame in frames[:4]]
    assert output_of("addr2line", "-f", "-e", program, *offsets).splitlines()[::2] \
        == ["park", "middle", "outer", "plain"]
    assert f"{frames[0]['offset']:38}stacks\n" in run(job.pid).stdout


def test_names_never_come_from_a_file_that_replaced_the_program(spawn, build, tmp_path):
    program = shutil.copy(build("stacks.c", OMIT), tmp_path)
    job = spawn(program, "plain").settle()
    os.replace(shutil.copy(build("lifecycle.c", "-g", "-ldl"), tmp_path), program)
    assert functions(only_thread(job))[1:4] == ["park", "middle", "outer"]


@pytest.mark.parametrize("lines", [False, True])
def test_cpp_names_are_demangled_and_folded(spawn, build, lines):
    program = build("templates.cc", "-g", "-O0")
    job = spawn(program).settle()
    assert functions(only_thread(job, lines=lines))[1:5] == [
        "(anonymous namespace)::park", "pool::Queue<…>::operator<::{lambda#1}::operator()",
        "pool::Queue<…>::operator<", "pool::Queue<…>::operator()<…>"]
    known = output_of("nm", "-C", program)
    names = functions(only_thread(job, "--full-names", lines=lines))[1:5]
    assert len(names) == 4
    for name in names:
        assert f" {name}\n" in known and name.endswith((")", " const"))


def test_libraries_swapped_at_one_address_keep_their_own_names(lifecycle, build):
    plugins = {key: build("plugin.c", "-shared", "-fPIC", f"-DWORK={key.lower()}_work")
               for key in ("FIRST", "SECOND")}
    job = lifecycle("reload", **plugins)
    program = build("lifecycle.c", "-g", "-ldl")
    seen = []

    def has_seen_enough():
        frames = dump(job)["threads"][1]["frames"]
        if len(frames) > 2 and frames[0].get("function", "").endswith("_work"):
            seen.append((frames[0]["function"], hex(int(frames[2]["offset"], 16) - 1)))
        return len(seen) >= 60

    wait_for(has_seen_enough, "the plugins are caught at work")
    for name, caller in set(seen):
        line = output_of("addr2line", "-e", program, caller).split()[0].split(":")[-1]
        assert int(line) == marked_line("lifecycle.c", name.removesuffix("_work"))


def test_a_stopped_thread_has_all_its_registers(stacks):
    job = stacks("vdso", KEEP)
    os.kill(job.pid, signal.SIGSTOP)
    wait_for(lambda: job.states() == {"T"}, "the job has stopped")
    thread = only_thread(job)
    assert is_certain(thread)
    assert functions(thread)[-8:-3] == ["tell_time", "middle", "outer", "in_vdso", "main"]
    # On aarch64 the PLT and the vDSO have no unwind tables, and eu-stack cannot get out of them.
    assert IS_ARM or addresses(thread) == eu_stack(job.pid)[job.pid]
