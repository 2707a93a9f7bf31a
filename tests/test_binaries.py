"""Tests of unwinding and naming through binaries that are linked unusually, deleted or in another
namespace, and through generated code and the kernel."""
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.jobs import SCENES, await_syscall, children_of, wait_for
from support.processor import IS_ARM, PAUSE, by_processor
from support.privileges import AS_NOBODY, NOBODY, needs_root
from support.product import (addresses, among, dump, functions, is_certain, only_thread,
                             python_frames, run)
from support.pythons import home_of
from support.recordings import recording
from support.tools import from_conda, output_of, system_python, tool

LIBRARY = "vendor.c", "-shared", "-fPIC"
NO_TABLES = "-fno-asynchronous-unwind-tables", "-fomit-frame-pointer"
THROUGH_LIBRARY = ["call_back", "vendor_inner", "vendor_hidden", "vendor_entry", "main"]


@pytest.fixture
def loader(build):
    return build("loader.c", "-ldl")


@pytest.fixture
def folder(public_folder, request):
    """A folder for this test that other users can read."""
    path = public_folder / re.sub(r"\W", "-", request.node.name)
    path.mkdir(mode=0o755)
    return path


@pytest.fixture
def as_nobody(run_limited):
    """Dumps a job as the user nobody, and returns its threads and lwpstack's standard error."""
    def dump_as_nobody(job):
        result = run_limited(AS_NOBODY, "-f", "json", "--no-lines", job.pid)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["processes"][0]["threads"], result.stderr
    return dump_as_nobody


@pytest.mark.parametrize("flags", [
    ["-fuse-ld=bfd"], ["-fuse-ld=gold"], ["-fuse-ld=lld"], ["-fuse-ld=lld", "-no-pie"], ["-static"],
    ["-static-pie"], ["-Wl,--no-eh-frame-hdr"], ["-Wl,-z,noseparate-code"]], ids=" ".join)
@pytest.mark.parametrize("scene", ["plain", "handler"])
def test_every_way_of_linking_is_unwound_as_by_gdb(spawn, build, flags, scene):
    if "-fuse-ld=lld" in flags:
        tool("ld.lld")
    job = spawn(build("stacks.c", *flags), scene).settle()
    thread = only_thread(job)
    order = ["park", "middle", "outer", "main", "_start"]
    assert among(thread, order) == order and is_certain(thread)
    listing = output_of("gdb", "-nx", "-batch", "-iex", "set debug-file-directory /none",
                        "-p", job.pid, "-ex", "set backtrace past-main",
                        "-ex", "frame apply all -q p/x $pc",
                        stderr=subprocess.DEVNULL, env={"DEBUGINFOD_URLS": ""})
    innermost, *others = (int(pc, 16) for pc in re.findall(r"= (0x\w+)", listing))
    # On aarch64, gdb's stop has moved the thread back to its call.
    assert set(addresses(thread)) == {innermost + by_processor(0, 4), *others}


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_a_library_from_each_linker_is_unwound(spawn, build, loader, linker):
    thread = only_thread(spawn(loader, "file", build(*LIBRARY, f"-fuse-ld={linker}")).settle())
    assert among(thread, THROUGH_LIBRARY) == THROUGH_LIBRARY and is_certain(thread)


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=str)
@pytest.mark.parametrize("stop", ["safe", "none"])
def test_a_program_on_musl_is_unwound(spawn, build, flags, stop):
    job = spawn(build("parked.c", *flags, compiler="musl-gcc")).settle()
    main, other = dump(job, "--stop", stop)["threads"]
    assert among(main, ["park", "main"]) == ["park", "main"]
    assert among(other, ["park", "in_thread"]) == ["park", "in_thread"]
    assert "truncated" not in main and "truncated" not in other


@needs_root
@pytest.mark.parametrize("change", ["deleted", "replaced", "reinstalled"])
def test_a_library_that_has_changed_on_disk(spawn, build, loader, folder, as_nobody, change):
    path = shutil.copy(build(*LIBRARY), folder)
    job = spawn(loader, "file", path, user=NOBODY, group=NOBODY).settle()
    os.unlink(path)
    if change != "deleted":
        shutil.copy(build(*LIBRARY, *["-DHIDDEN=impostor"] * (change == "replaced")), path)
    assert among(only_thread(job), THROUGH_LIBRARY) == THROUGH_LIBRARY

    [thread], message = as_nobody(job)
    hidden = "vendor_hidden" if change == "reinstalled" else None
    assert functions(thread)[1:6] == ["call_back", "vendor_inner", hidden, "vendor_entry", "main"]
    assert is_certain(thread)
    assert ("only its exported functions have names" in message) == (not hidden)


@needs_root
def test_an_executable_that_was_replaced_is_whole_for_an_ordinary_user(spawn, build, folder,
                                                                       as_nobody):
    program = shutil.copy(build("stacks.c"), folder)
    job = spawn(program, "plain", user=NOBODY, group=NOBODY).settle()
    os.replace(shutil.copy(build("lifecycle.c", "-g", "-ldl"), folder), program)
    [thread], message = as_nobody(job)
    assert functions(thread)[1:4] == ["park", "middle", "outer"] and not message


@needs_root
@pytest.mark.parametrize("version", ["2.7", "3.4", "system"])
def test_an_ordinary_user_reads_a_deleted_interpreter(spawn, folder, as_nobody, version):
    if version == "system":
        shutil.copy(system_python(), folder / "python")
        env = {}
    else:
        home = home_of(version)
        for file in home / "bin" / "python", *home.glob("lib/libpython*.so.1.0"):
            shutil.copy(file, folder)
        env = {"PYTHONHOME": home, "LD_PRELOAD": next(folder.glob("libpython*"))}
    job = spawn(folder / "python", "-c", f"""if True:
        import ctypes, os
        def serve():
            os.setgid({NOBODY}); os.setuid({NOBODY})
            ctypes.CDLL(None).prctl(4, 1)  # PR_SET_DUMPABLE
            os.write(1, b"ready\\n")
            os.read(0, 1)
        list(map(lambda _: serve(), [0]))""", env=env).settle()
    for file in folder.iterdir():
        file.unlink()
    assert "(deleted)" in Path(f"/proc/{job.pid}/maps").read_text()
    [thread], _ = as_nobody(job)
    assert [[name, line] for name, _, line in python_frames(thread)] \
        == [["serve", 7], ["<lambda>", 8], ["<module>", 8]]
    # For aarch64, 2.7 has no unwind tables, and its symbols have gone with its file.
    assert is_certain(thread) != (IS_ARM and version == "2.7")


@needs_root
@pytest.mark.parametrize("how, hidden", [("memfd", "vendor_hidden"), ("closed-memfd", None)])
def test_a_library_loaded_from_a_memfd(spawn, build, loader, as_nobody, how, hidden):
    job = spawn(loader, how, build(*LIBRARY), user=NOBODY, group=NOBODY).settle()
    assert among(only_thread(job), THROUGH_LIBRARY) == THROUGH_LIBRARY
    [thread], _ = as_nobody(job)
    assert functions(thread)[2:5] == ["vendor_inner", hidden, "vendor_entry"] and is_certain(thread)


def in_container(spawn, setup, *command, **options):
    """Starts a command in new mount and PID namespaces, after the shell command `setup`. Returns a
    Job whose PID is that of the command, as seen from outside."""
    outer = spawn(tool("unshare"), "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c",
                  f'{setup} && exec "$@"', "sh", *command, **options)
    [pid] = children_of(outer.pid)
    inner = type(outer).__new__(type(outer))
    vars(inner).update(vars(outer), pid=pid)
    return inner.settle()


@needs_root
@pytest.mark.parametrize("user", ["root", "nobody"])
def test_a_containers_own_files_are_used(spawn, build, loader, folder, as_nobody, user):
    shutil.copy(build(*LIBRARY, "-DHIDDEN=impostor"), folder / "lib.so")
    setup = f"mount -t tmpfs none {folder} && cp {build(*LIBRARY)} {folder}/lib.so"
    job = in_container(spawn, setup, "setpriv", *AS_NOBODY, loader, "file", folder / "lib.so")
    [thread] = dump(job)["threads"] if user == "root" else as_nobody(job)[0]
    assert among(thread, THROUGH_LIBRARY) == THROUGH_LIBRARY and is_certain(thread)


@needs_root
@pytest.mark.parametrize("stop", ["safe", "none"])
def test_a_containers_threads_match_their_ids_inside(some_python, spawn, stop):
    job = in_container(spawn, "true", some_python.program, SCENES / "frame_kinds.py")
    expected = json.loads(job.ask())
    process = dump(job.settle(), "--stop", stop)
    assert process["inner_pid"] == 1
    assert [thread["tid"] for thread in process["threads"]] == job.tids()
    assert {str(thread["inner_tid"]): python_frames(thread) for thread in process["threads"]
            if thread["inner_tid"] != expected["reporter"]} == expected["stacks"]
    assert f'Thread {job.pid} (1 inside) "MainThread"' in run("--no-lines", job.pid).stdout


@needs_root
def test_a_containers_debug_file_is_found_by_build_id(spawn, build, folder):
    program = build("stacks.c", "-g")
    identity = re.search(r"Build ID: (\w\w)(\w+)", output_of("readelf", "-n", program))
    output_of("strip", program, "-o", folder / "stacks")
    place = f"/usr/lib/debug/.build-id/{identity[1]}"
    job = in_container(spawn, f"mount -t tmpfs none /usr/lib/debug && mkdir -p {place} && "
                              f"cp {program} {place}/{identity[2]}.debug",
                       folder / "stacks", "plain")
    frame = only_thread(job, lines=True)["frames"][1]
    assert (frame["function"], Path(frame["file"]).name) == ("park", "stacks.c")


def test_symbols_from_gnu_debugdata(spawn, build, tmp_path):
    program = build("stacks.c")
    output_of("objcopy", "--only-keep-debug", program, tmp_path / "mini")
    output_of("xz", tmp_path / "mini")
    output_of("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={tmp_path}/mini.xz", program,
              tmp_path / "stacks")
    thread = only_thread(spawn(tmp_path / "stacks", "plain").settle())
    assert functions(thread)[1:4] == ["park", "middle", "outer"]


def test_nothing_is_fetched_from_the_network(spawn, build, tmp_path):
    output_of("strip", build("stacks.c"), "-o", tmp_path / "stacks")
    job = spawn(tmp_path / "stacks", "plain").settle()
    env = {**os.environ, "DEBUGINFOD_URLS": f"file://{tmp_path}/server",
           "ASAN_OPTIONS": "detect_leaks=0"}
    run(job.pid, env=env,
        prefix=[tool("strace"), "-o", tmp_path / "calls", "-e", "trace=network,openat"])
    calls = (tmp_path / "calls").read_text()
    assert "openat" in calls and not re.search("socket|connect|debuginfod|curl|/server", calls)


@pytest.mark.parametrize("flags", [NO_TABLES, [*NO_TABLES, "-O0"]], ids=" ".join)
@pytest.mark.parametrize("outer", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
@pytest.mark.parametrize("stop", ["safe", "none"])
def test_code_with_no_tables_or_frame_pointers_is_scanned_through(spawn, build, flags, outer, stop):
    job = spawn(build("loader.c", "-ldl", outer), "file", build(*LIBRARY, *flags)).settle()
    thread = only_thread(job, "--stop", stop)
    assert functions(thread)[1:6] == THROUGH_LIBRARY and functions(thread)[-1] == "_start"
    assert "truncated" not in thread
    # On aarch64, the frames are worked out from the code.
    assert all(frame.get("guessed", False) != IS_ARM for frame in thread["frames"][3:])


def generated_frame(job):
    thread = only_thread(job)
    assert functions(thread)[3:5] == ["run_generated", "main"] and "truncated" not in thread
    assert thread["frames"][2]["kind"] == "jit"
    return thread["frames"][2]


@pytest.fixture
def perf_map(spawn, loader):
    job = spawn(loader).settle()
    path = Path(f"/tmp/perf-{job.pid}.map")
    path.unlink(missing_ok=True)
    yield SimpleNamespace(job=job, path=path, start=int(generated_frame(job)["address"], 16) - 6)
    path.unlink(missing_ok=True)


def test_generated_code_with_no_name_is_shown_as_that(perf_map):
    assert "function" not in generated_frame(perf_map.job)
    assert re.search(r"0x\w+ +generated code\n", run("--no-lines", perf_map.job.pid).stdout)


def test_the_last_whole_line_of_a_perf_map_names_the_code(perf_map, tmp_path):
    start = perf_map.start
    perf_map.path.write_text(f"{start:x} 7 old\nnonsense\n\n0x{start:x} 0x7 new name\r\n"
                             f"{start + 6:x} 9 next\n{start:x} 7 unfini")
    assert generated_frame(perf_map.job)["function"] == "new name"
    run("record", "-d", "20ms", "-o", tmp_path / "a.lwps", perf_map.job.pid)
    assert re.search("new name +generated code",
                     run("report", "--at", 0, tmp_path / "a.lwps").stdout)


def test_a_rewritten_perf_map_is_read_again(perf_map, tmp_path):
    perf_map.path.write_text(f"{perf_map.start:x} 7 first\n")
    with recording(tmp_path / "a.lwps", "--stop", "all", perf_map.job.pid):
        perf_map.path.write_text(f"{perf_map.start:x} 7 second_and_longer\n")
        wait_for(lambda: "second_and" in (tmp_path / "a.lwps").read_text(), "it is noticed")


@needs_root
@pytest.mark.parametrize("flaw", ["older", "foreign", "link"])
def test_a_perf_map_that_cannot_be_the_targets_own_is_not_used(perf_map, tmp_path, flaw):
    if flaw == "link":
        perf_map.path.symlink_to(tmp_path / "elsewhere")
    perf_map.path.write_text(f"{perf_map.start:x} 7 wrong\n")
    if flaw == "older":
        os.utime(perf_map.path, (0, perf_map.path.stat().st_mtime - 60))
    if flaw == "foreign":
        os.chown(perf_map.path, NOBODY, NOBODY)
    assert "function" not in generated_frame(perf_map.job)


@pytest.mark.parametrize("listener", [0, 1])
def test_julias_compiled_frames_are_unwound(spawn, listener, tmp_path):
    job = spawn(from_conda("julia", "julia"), "--startup-file=no", SCENES / "julia_job.jl",
                env={"ENABLE_GDBLISTENER": listener, "JULIA_DEPOT_PATH": tmp_path})
    await_syscall(job.pid, PAUSE)
    main = dump(job)["threads"][0]
    assert "pause" in functions(main)[0]
    generated = [frame.get("function") for frame in main["frames"] if frame["kind"] == "jit"]
    if listener:
        assert [re.sub(r"_\d+$", "", name) for name in generated[:3]] \
            == ["julia_wait_in_c", "julia_solve_step", "julia_simulate"]
    else:
        assert len(generated) >= 3 and not any(generated)
    assert "jl_repl_entrypoint" in functions(main) and "truncated" not in main


@needs_root
@pytest.mark.parametrize("named", [False, True])
def test_nodes_generated_frames_are_unwound(spawn, tmp_path, named):
    flags = ["--perf-basic-prof", "--interpreted-frames-native-stack"] * named
    job = in_container(spawn, "mount -t tmpfs none /tmp && cd /tmp", tool("node"), "--no-opt",
                       *flags, "-e", (SCENES / "node_job.js").read_text())
    main = dump(job)["threads"][0]
    found = re.findall("awaitReply|handleRequest", str(functions(main)))
    assert found == ["awaitReply", "handleRequest"] * named
    assert "node::Start" in functions(main) and "truncated" not in main


@needs_root
@pytest.mark.parametrize("stop", ["safe", "all", "none"])
def test_the_kernels_frames_come_first(lifecycle, stop):
    job = lifecycle("crowd", IDLE=1).settle()
    expected = [re.findall(r"\] ([\w.]+)\+", Path(f"/proc/{job.pid}/task/{tid}/stack").read_text())
                for tid in job.tids()]
    threads = dump(job, "--kernel", "--stop", stop)["threads"]
    for thread, names in zip(threads, expected, strict=True):
        assert names and thread["frames"][:len(names)] \
            == [{"kind": "kernel", "function": name} for name in names]
        assert thread["frames"][len(names)]["kind"] == "native"
    assert re.search(r"\n   k \w+ +kernel\n",
                     run("--kernel", "--no-lines", job.settle().pid).stdout)
    assert all(frame["kind"] == "native" for frame in dump(job)["threads"][0]["frames"])


@needs_root
def test_user_frames_are_shown_when_kernel_frames_are_denied(spawn, loader, run_limited):
    job = spawn(loader, user=NOBODY, group=NOBODY).settle()
    result = run_limited(AS_NOBODY, "--kernel", job.pid)
    assert result.returncode == 0 and "call_back" in result.stdout
    assert "CAP_SYS_ADMIN" in result.stderr
