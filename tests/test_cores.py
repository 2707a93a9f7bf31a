"""Tests of `dump --core`, on cores written by the kernel and by gdb."""
import json
import os
import shutil
import signal
import struct
import subprocess

import pytest

from support.crashes import KINDS, check_crash, gcore, kernel_core
from support.hangs import await_scene
from support.jobs import SCENES
from support.privileges import needs_root
from support.processor import by_processor
from support.product import (dump, functions, is_certain, only_finding, python_frames,
                             python_functions, run, whole_dump, without_source)
from support.pythons import libpython_of
from support.tools import output_of, system_python, tool


@pytest.fixture
def folder(tmp_path):
    """A temporary folder that is removed at once. Cores are large, and pytest keeps tmp_path."""
    yield tmp_path
    shutil.rmtree(tmp_path)


def read_core(core, *arguments):
    result = run("-f", "json", "--no-lines", "--core", core, *arguments)
    assert result.stderr == ""
    return json.loads(result.stdout)


def stacks(process):
    return {thread["tid"]: (without_source(thread["frames"]), thread.get("truncated"),
                            thread.get("gil"))
            for thread in process["threads"]}


def test_a_core_has_the_frames_of_the_live_dump(any_python, folder):
    job = any_python.start("sized.py", 3, 20, cwd=folder, env={"RANK": 5}).settle()
    live = dump(job, "--locals")
    [copy] = read_core(gcore(job.pid, folder), "--locals")["processes"]
    [dead] = read_core(kernel_core(job.settle(), folder, signal.SIGQUIT), "--locals")["processes"]
    for process in copy, dead:
        assert stacks(process) == stacks(live)
        for key in "pid", "ppid", "rank", "cmdline", "python", "executable":
            assert process[key] == live[key]
        assert [thread["name"] for thread in process["threads"]] \
            == [thread["name"] for thread in live["threads"]]
    assert "signal" not in copy and dead["signal"]["name"] == "SIGQUIT"


def test_a_core_has_the_interpreters_own_frames_and_source_lines(some_python, folder):
    job = some_python.start("frame_kinds.py", cwd=folder).settle()
    expected = json.loads(job.ask())["stacks"]
    live = dump(job.settle(), "--stop", "all", lines=True)
    core = kernel_core(job.settle(), folder, signal.SIGQUIT)
    [dead] = json.loads(run("-f", "json", "--core", core).stdout)["processes"]
    found = {str(thread["tid"]): python_frames(thread) for thread in dead["threads"]}
    assert expected.items() <= found.items() and stacks(dead) == stacks(live)


@pytest.mark.parametrize("kind", KINDS)
def test_a_crash_shows_its_python_line(some_python, faults, folder, kind):
    job = some_python.start("crashes.py", faults, kind, cwd=folder)
    check_crash(read_core(kernel_core(job, folder)), kind)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "trap"])
def test_the_first_fault_is_found_under_faulthandler(spawn, faults, folder, kind):
    job = spawn(system_python(), SCENES / "crashes.py", faults, kind, "faulthandler", cwd=folder)
    check_crash(read_core(kernel_core(job, folder)), kind)


def test_the_first_fault_is_found_after_its_handler_returned(spawn, faults, folder):
    job = spawn(system_python(), SCENES / "crashes.py", faults, "null", "handle_and_return",
                cwd=folder)
    check_crash(read_core(kernel_core(job, folder)), "null")


@pytest.mark.parametrize("sent", [signal.SIGSEGV, signal.SIGABRT])
def test_an_old_fault_is_not_blamed_for_a_signal_from_outside(spawn, faults, folder, sent):
    job = spawn(system_python(), SCENES / "crashes.py", faults, "null", "faulthandler", "survive",
                "wait", cwd=folder)
    assert job.ask() == "survived 50"
    told = read_core(kernel_core(job.settle(), folder, sent))["processes"][0]["signal"]
    assert "address" not in told and told["cause"].endswith("what sent that one is not known")


@pytest.mark.parametrize("scene", ["mutexes", "gil", "rlocks", "locks", "mutex_after_exit"])
def test_a_core_has_the_finding_of_the_live_dump(some_python, hang, folder, scene):
    """A thread that waits for the GIL wakes once in each switch interval, and a core that catches
    it awake shows no wait. The long interval keeps it asleep."""
    job = hang(some_python, scene, SWITCH_INTERVAL=3600)
    live, _ = only_finding(job.pid)
    [finding] = read_core(gcore(await_scene(job, scene).pid, folder))["findings"]
    assert finding == {**live, "inferred": True, "threads": [
        {"pid": thread["pid"], "tid": thread["tid"]} for thread in live["threads"]]}


@needs_root
def test_a_deadlock_is_found_in_a_gcore_of_another_pid_namespace(spawn, build, folder):
    outer = spawn(tool("unshare"), "--pid", "--fork", build("locks.c", "-g"), "opposite")
    [pid] = outer.children()
    outer.await_hang()
    live, _ = only_finding(pid)
    outer.await_hang()
    [finding] = read_core(gcore(pid, folder))["findings"]
    assert finding["kind"] == "deadlock" and [thread["tid"] for thread in finding["threads"]] \
        == [thread["tid"] for thread in live["threads"]]


@pytest.mark.parametrize("flags", [["-static"], ["-fuse-ld=lld"], ["-Wl,--build-id=none"]])
def test_cores_of_programs_that_are_linked_unusually(spawn, build, folder, flags):
    job = spawn(build("locks.c", "-g", *flags), "kinds", cwd=folder).settle()
    live = dump(job)
    for core in gcore(job.pid, folder), kernel_core(job.settle(), folder, signal.SIGQUIT):
        assert stacks(read_core(core)["processes"][0]) == stacks(live)


@pytest.fixture
def crashed(spawn, faults, folder):
    """The core of a crash. The job's interpreter and library are copies in the same folder."""
    for path in system_python(), faults:
        shutil.copy(path, folder)
    job = spawn(folder / "python3", SCENES / "crashes.py", folder / "crashes", "null", cwd=folder)
    return kernel_core(job.settle(), folder)


def test_every_format_and_option(crashed, folder):
    assert f"2 threads, from {crashed})\n\nCrash: " in run("--core", crashed).stdout
    assert " in step () at " in run("--core", crashed, "-f", "gdb").stdout
    assert "py step" in run("--core", crashed, "-f", "tree").stdout
    assert "batch = 17" in run("--core", crashed, "--locals").stdout
    assert f"  {folder}/crashes\n" in run("--core", crashed, "--details").stdout
    run("--core", crashed, "-o", folder / "%p.json")
    [saved] = folder.glob("[1-9]*.json")
    for name in "text", "abrt":
        assert run("report", "-f", name, saved).stdout == run("--core", crashed, "-f", name).stdout


def test_the_details_leave_out_the_memory_use_that_a_core_does_not_have(crashed):
    text = run("--core", crashed, "--details").stdout
    assert "Details of process" in text and "resident" not in text


def test_a_program_that_has_moved(crashed, folder):
    (folder / "python3").rename(folder / "moved")
    result = run("--core", crashed)
    assert f"cannot open {folder}/python3" in result.stderr and "py step" not in result.stdout
    check_crash(read_core(crashed, "--exe", folder / "moved"), "null")


def test_the_name_of_a_missing_file_stays_text(spawn, faults, folder):
    program = folder / "py\x1b[2Jthon"
    shutil.copy(system_python(), program)
    job = spawn(program, SCENES / "crashes.py", faults, "null", cwd=folder)
    core = kernel_core(job.settle(), folder)
    program.unlink()
    for name in "text", "tree", "gdb", "abrt", "json", "html":
        result = run("--core", core, "-f", name)
        assert "[2Jthon" in result.stdout and "\x1b" not in result.stdout + result.stderr, name
    assert "[2Jthon is missing" in run("--core", core, "-f", "gdb").stdout


@pytest.fixture(params=["2.7", "3.12"])
def moved_bundle(request, spawn, build, folder):
    """The core of a program whose libpython, which has no build ID, was in a folder beside its own.
    Both folders have since moved to `elsewhere`."""
    library, bundle = libpython_of(request.param), folder / "bundle"
    for part, path in ("lib", library), ("bin", build("embedder.c", "-ldl")):
        (bundle / part).mkdir(parents=True)
        shutil.copy(path, bundle / part)
    job = spawn(bundle / "bin" / "embedder", "copies", bundle / "lib" / library.name,
                library.parent.parent, "import posix\ndef inner():\n posix.read(0, 1)\ninner()",
                cwd=folder)
    core = kernel_core(job.settle(), folder, signal.SIGQUIT)
    bundle.rename(folder / "elsewhere")
    return core


def has_inner_frame(whole):
    return any(python_functions(thread) == ["inner", "<module>"] and is_certain(thread)
               for thread in whole["processes"][0]["threads"])


def test_a_bundle_that_has_moved(moved_bundle, folder):
    result = run("--core", moved_bundle)
    assert "cannot open" in result.stderr and "--lib-path" in result.stderr
    assert ".so.1.0 is missing, which has the code at" in result.stdout
    assert "corrupt" not in result.stdout
    moved = folder / "elsewhere"
    assert has_inner_frame(read_core(moved_bundle, "--exe", moved / "bin" / "embedder"))
    assert has_inner_frame(read_core(moved_bundle, "--lib-path", moved))
    [library] = (moved / "lib").iterdir()
    library = library.rename(moved / "bin" / library.name)
    assert has_inner_frame(read_core(moved_bundle, "--exe", moved / "bin" / "embedder"))


def test_lib_path_goes_by_build_id_and_not_by_name(crashed, build, folder):
    first, second = folder / "first", folder / "second" / "deep"
    first.mkdir()
    second.mkdir(parents=True)
    shutil.copy(build("crashes.c", "-g", "-shared", "-fPIC", "-Dnull=impostor"), first / "crashes")
    output_of("objcopy", "--only-keep-debug", folder / "crashes", first / "crashes.debug")
    os.mkfifo(first / "pipe")
    (folder / "crashes").rename(second / "renamed.so")
    assert "cannot open" in run("--core", crashed, "--lib-path", first).stderr
    check_crash(read_core(crashed, "--lib-path", first, "--lib-path", second.parent), "null")
    assert "cannot use --lib-path" in run("--core", crashed, "--lib-path", crashed, status=1).stderr


@pytest.mark.parametrize("start", ["absolute", "relative", "script"])
def test_a_core_with_no_list_of_files(spawn, build, faults, folder, start):
    shutil.copy(system_python(), folder)
    script = folder / "job"
    script.write_text(f"#!{folder}/python3\nimport runpy, sys\nsys.path.append({str(SCENES)!r})\n"
                      "del sys.argv[0]\nrunpy.run_path(sys.argv[0])")
    script.chmod(0o755)
    program = {"absolute": folder / "python3", "relative": "./python3", "script": script}[start]
    job = spawn(program, SCENES / "crashes.py", faults, "null", cwd=folder,
                env={"LD_PRELOAD": build("many_mappings.c", "-shared", "-fPIC")})
    core = kernel_core(job.settle(), folder)
    assert "NT_FILE" not in output_of("readelf", "-n", core)
    check_crash(read_core(core), "null")


def test_with_a_sysroot_no_file_outside_it_is_used(crashed, folder):
    root = folder / "root"
    modules = read_core(crashed, "--details")["processes"][0]["details"]["modules"]
    for path in {module["path"] for module in modules} - {"[vdso]"}:
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])
    library = root / str(folder)[1:] / "crashes"
    library.rename(root / "elsewhere")
    assert f"cannot open {library}" in run("--core", crashed, "--sysroot", root).stderr
    library.symlink_to("/elsewhere")
    check_crash(read_core(crashed, "--sysroot", root), "null")


def test_a_file_with_another_build_id_is_named_and_not_used(crashed, build, faults, folder):
    other = build("crashes.c", "-g", "-shared", "-fPIC", "-Dnull=impostor")
    shutil.copy(other, folder / "crashes")
    result = run("--core", crashed)
    ids = [output_of("readelf", "-n", path).split("Build ID: ")[1].split()[0]
           for path in (other, faults)]
    assert result.stderr == f"lwpstack: {folder}/crashes is not used: its build ID is {ids[0]}, " \
        f"and the core's is {ids[1]}\n"
    assert "impostor" not in result.stdout and "py step" in result.stdout
    assert "/bin/sh is not used" in run("--core", crashed, "--exe", "/bin/sh").stderr


def test_a_stripped_copy_of_the_same_build_is_used(crashed, folder):
    output_of("strip", folder / "crashes")
    check_crash(read_core(crashed), "null")


def test_a_truncated_core_gives_what_it_holds(crashed):
    whole = stacks(read_core(crashed)["processes"][0])
    size, most = crashed.stat().st_size, 0
    for part in range(15, 0, -1):
        os.truncate(crashed, size * part // 16)
        result = run("-f", "json", "--no-lines", "--core", crashed)
        assert f"{crashed} is truncated" in result.stderr
        [process] = json.loads(result.stdout)["processes"]
        assert functions(process["threads"][0])[0] == "null" and len(process["threads"]) == 2
        for thread in process["threads"]:
            native = [frame["address"] for frame in thread["frames"]
                      if frame["kind"] == "native" and "guessed" not in frame]
            true = [frame["address"] for frame in whole[thread["tid"]][0]
                    if frame["kind"] == "native"]
            assert native == true[:len(native)] and (native == true or "truncated" in thread)
            most = max(most, len(native))
    assert most > 5
    os.truncate(crashed, 400)
    assert "its threads were in the part that is lost" in run("--core", crashed, status=1).stderr


def test_files_that_are_not_usable_cores_are_refused(crashed, folder):
    def complaint(path, *arguments):
        result = run("--core", path, *arguments, status=1)
        assert result.stdout == ""
        return result.stderr

    start = crashed.read_bytes()[:1 << 16]
    for packer in "gzip", "xz", "zstd", "lz4":
        (folder / "packed").write_bytes(subprocess.run([tool(packer), "-c"], input=start,
                                                       capture_output=True, check=True).stdout)
        assert f"compressed with {packer}\nUnpack it with `{packer} -dc" \
            in complaint(folder / "packed")
    for name, machine in ("other", by_processor(183, 62)), ("risc-v", 243):
        (folder / name).write_bytes(start[:18] + struct.pack("H", machine) + start[20:])
    ours, theirs = by_processor(("x86-64", "aarch64"), ("aarch64", "x86-64"))
    assert f"from an {theirs} machine, and this lwpstack is for {ours}" \
        in complaint(folder / "other")
    (folder / "empty").touch()
    os.mkfifo(folder / "fifo")
    for name, words in {"risc-v": "another arch", "empty": "it is empty", "fifo": "regular",
                        ".": "regular", "absent": "No such file", "python3": "it is a program",
                        SCENES / "frame_kinds.py": "not a core file"}.items():
        assert words in complaint(folder / name)
    assert "--exe" in complaint(crashed, "--exe", folder / "absent")
    assert "Not a directory" in complaint(crashed, "--sysroot", crashed)
    assert whole_dump("--core", folder / "other", status=1)["errors"][0]["kind"] == "unsupported"


@pytest.mark.parametrize("arguments, words", [
    (["--core", "x", "1"], "not both"), (["--exe", "x", "1"], "are for --core"),
    (["--core", "x", "--samples", "3"], "not apply"), (["--core", "x", "-s"], "not apply"),
    (["--core", __file__, "-o", __file__], "it is the core"), ([__file__], "put --core before")])
def test_wrong_use(arguments, words):
    assert words in run("dump", *arguments, status=2).stderr
