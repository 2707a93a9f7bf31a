"""Tests of code that has been moved, rearranged after linking, or linked with unusual tables."""
import json
import re
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from support.crashes import gcore, kernel_core
from support.jobs import SCENES
from support.product import (among, dump, functions, is_certain, only_thread, python_frames, run,
                             whole_dump)
from support.pythons import find_python, stub_flags
from support.tools import eu_stack, marked_line, output_of, system_python, tool

THROUGH_LIBRARY = ["call_back", "vendor_inner", "vendor_hidden", "vendor_entry", "main"]
PLAIN = ["park", "middle", "outer", "main", "_start"]


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


def named_frames(process):
    return [[(frame.get("function"), frame.get("module"), frame.get("offset"), frame.get("line"),
              frame.get("plumbing"), frame.get("guessed")) for frame in thread["frames"]]
            + [thread.get("truncated"), thread.get("approximate")] for thread in process["threads"]]


def code_mappings(pid):
    maps = Path(f"/proc/{pid}/maps").read_text()
    return re.findall(r"^\S+ r-x. (\w+) \S+ \d+ *(.*)$", maps, re.M)


@pytest.mark.parametrize("how", ["anonymous", "middle", "memfd"])
@pytest.mark.parametrize("version, module", [("2.7", "libpython"), ("3.12", "bin/python"),
                                             ("system", "python3"), ("3.12", "libc.so")])
def test_moved_code_has_the_frames_that_it_had_before(spawn, build, folder, version, module, how):
    command = system_python() if version == "system" else find_python(version), \
        SCENES / "sized.py", 2, 5
    expected = named_frames(dump(spawn(*command).settle()))
    job = spawn(*command, cwd=folder, env={"LD_PRELOAD": build("move_code.c", "-shared", "-fPIC"),
                                           "MOVE_CODE": how, "MOVE_MODULE": module}).settle()
    assert any(path in ("", "/memfd:text (deleted)") for _, path in code_mappings(job.pid))
    assert named_frames(dump(job)) == expected
    core = kernel_core(job.settle(), folder, signal.SIGQUIT)
    assert named_frames(whole_dump("--core", core)["processes"][0]) == expected


@pytest.mark.parametrize("how", ["anonymous", "memfd"])
def test_code_that_was_moved_together_with_its_header(spawn, build, how):
    job = spawn(build("stacks.c", "-Wl,-z,noseparate-code"), "plain",
                env={"LD_PRELOAD": build("move_code.c", "-shared", "-fPIC"), "MOVE_CODE": how,
                     "MOVE_MODULE": "/stacks"}).settle()
    assert not any(path.endswith("/stacks") for _, path in code_mappings(job.pid))
    thread = only_thread(job)
    assert among(thread, PLAIN) == PLAIN and is_certain(thread)


@pytest.mark.only_on("x86_64")
def test_segments_that_share_a_page_of_the_file(spawn, build, folder):
    """lld packs a small file into one page, which is then mapped once for each segment."""
    script = folder / "script"
    script.write_text(
        "SECTIONS { .far (. + 0x4000) : { *(.text.vendor_hidden) } } INSERT AFTER .data;")
    tool("ld.lld")
    library = build("vendor.c", "-shared", "-fPIC", "-fuse-ld=lld", "-ffunction-sections",
                    f"-Wl,-T,{script}")
    job = spawn(build("loader.c", "-ldl"), "file", library, cwd=folder).settle()
    offsets = [offset for offset, path in code_mappings(job.pid) if path == str(library)]
    assert len(offsets) == 2 and len(set(offsets)) == 1
    threads = [only_thread(job)] + [
        whole_dump("--core", core)["processes"][0]["threads"][0]
        for core in (gcore(job.pid, folder), kernel_core(job.settle(), folder, signal.SIGQUIT))]
    for thread in threads:
        assert among(thread, THROUGH_LIBRARY) == THROUGH_LIBRARY and is_certain(thread)


@pytest.fixture(scope="module")
def bolted_python(build, public_folder):
    """Debian's Python, linked anew and then rearranged by BOLT. That adds an executable segment,
    and splits the evaluator into parts."""
    [archive] = Path("/usr/lib").glob("python3.11/config-3.11-*/libpython3.11.a")
    linked = build("python_stub.c", *stub_flags("3.11"), "-no-pie", "-fno-pie", "-Wl,-E,-q",
                   "-fno-lto", archive, "-lm", "-lz", "-lexpat")
    bolted = public_folder / "bolted-python"
    output_of(tool("llvm-bolt-16"), linked, "-o", bolted, "-split-functions",
              "-split-strategy=randomN", "-funcs=_PyEval_EvalFrameDefault,builtin_sorted",
              stderr=subprocess.DEVNULL)
    return bolted


def without_symtab(program, copy):
    """strip would break a file that BOLT has rearranged, so the section is only marked unused."""
    listing = output_of("readelf", "-SW", program)
    table = int(re.search(r"starting at offset (\w+)", listing)[1], 16)
    data = bytearray(program.read_bytes())
    index = int(re.search(r"(\d+)\] \.symtab", listing)[1])
    struct.pack_into("<I", data, table + 64 * index + 4, 0)
    copy.write_bytes(data)
    copy.chmod(0o755)
    return copy


@pytest.mark.not_in_aarch64_guest("no BOLT")
@pytest.mark.parametrize("stripped", [False, True])
def test_an_interpreter_after_bolt(spawn, bolted_python, folder, stripped):
    program = bolted_python
    if stripped:
        program = without_symtab(bolted_python, folder / "python")
    job = spawn(program, SCENES / "frame_kinds.py", cwd=folder, env={"PYTHONHOME": "/usr"})
    assert sum(path == str(program) for _, path in code_mappings(job.settle().pid)) == 2
    expected = json.loads(job.ask())["stacks"]
    live = dump(job.settle())
    copy = whole_dump("--core", gcore(job.pid, folder))["processes"][0]
    for process in live, copy:
        threads = [thread for thread in process["threads"] if str(thread["tid"]) in expected]
        assert {str(thread["tid"]): python_frames(thread) for thread in threads} == expected
        assert all(map(is_certain, threads))
        assert not any(".cold" in (name or "") for thread in threads for name in functions(thread))


def test_a_warm_part_has_the_name_of_its_function(spawn, build, folder):
    library = folder / "vendor.so"
    output_of("objcopy", "--redefine-sym", "vendor_hidden=vendor_hidden.warm",
              build("vendor.c", "-shared", "-fPIC"), library)
    thread = only_thread(spawn(build("loader.c", "-ldl"), "file", library).settle())
    assert among(thread, THROUGH_LIBRARY) == THROUGH_LIBRARY


@pytest.mark.parametrize("sections", [True, False])
def test_an_eh_frame_hdr_without_a_table(spawn, build, folder, sections):
    """A linker that cannot parse some .eh_frame leaves the table out, and sets both of its
    encodings to DW_EH_PE_omit."""
    program = Path(shutil.copy(build("stacks.c", "-fomit-frame-pointer"), folder))
    expected = list(eu_stack(spawn(program, "plain").settle().pid).values())[0]
    [offset] = re.findall(r"GNU_EH_FRAME +(\w+)", output_of("readelf", "-lW", program))
    data = bytearray(program.read_bytes())
    data[int(offset, 16) + 2:int(offset, 16) + 4] = b"\xff\xff"
    if not sections:
        struct.pack_into("<Q", data, 0x28, 0)
        struct.pack_into("<HH", data, 0x3c, 0, 0)
    changed = folder / "changed"
    changed.write_bytes(data)
    changed.chmod(0o755)
    thread = only_thread(spawn(changed, "plain").settle())
    assert [int(frame["address"], 16) % 4096 for frame in thread["frames"]] \
        == [address % 4096 for address in expected]
    assert is_certain(thread)


def lines_of(thread):
    return [(frame["function"], frame.get("line")) for frame in thread["frames"]
            if frame["module"].endswith("/inlining") and frame["function"] != "_start"]


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_split_dwarf(spawn, folder, compiler, version):
    def compile_with(*flags):
        output_of(compiler, "-O2", "-w", "-D_GNU_SOURCE", "-gsplit-dwarf", f"-gdwarf-{version}",
                  *flags, "-c", SCENES.parent / "programs" / "inlining.c", cwd=folder)

    compile_with()
    output_of(compiler, "inlining.o", "-o", "inlining", cwd=folder)
    job = spawn(folder / "inlining").settle()
    assert lines_of(only_thread(job, lines=True)) == [
        (name, marked_line("inlining.c", name))
        for name in ("innermost", "middle", "outer", "main")]
    compile_with("-Dmiddle=renamed")
    for _ in "from another build", "missing":
        result = run("-f", "json", job.pid)
        assert lines_of(json.loads(result.stdout)["processes"][0]["threads"][0]) \
            == [("outer", None), ("main", None)]
        assert "is split, and inlining.dwo is missing or is from another build" in result.stderr
        (folder / "inlining.dwo").unlink(missing_ok=True)


def test_debug_sections_compressed_with_zstd_are_read_or_get_a_message(spawn, build, folder):
    output_of("objcopy", "--compress-debug-sections=zstd", build("inlining.c", "-g"),
              folder / "inlining")
    result = run("-f", "json", spawn(folder / "inlining").settle().pid)
    lines = lines_of(json.loads(result.stdout)["processes"][0]["threads"][0])
    if ("outer", marked_line("inlining.c", "outer")) in lines:
        assert result.stderr == ""
    else:
        assert lines == [("outer", None), ("main", None)]
        assert f"{folder}/inlining are missing: its debug sections are compressed with zstd" \
            in result.stderr
