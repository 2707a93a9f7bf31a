"""Tests that a hostile target cannot make lwpstack open, run or write a file of the target's
choice."""
import os
import re
import shutil
import stat

import pytest

from support.jobs import SCENES
from support.privileges import NOBODY, needs_root
from support.product import functions, only_thread, run
from support.tools import compile_into, output_of, system_python, tool

LIBRARY = "vendor.c", "-g", "-shared", "-fPIC"
TRAPS = ["fifo", "device", "kernel", "loop", "folder"]


def set_trap(trap, path):
    """Puts something at the path that would block lwpstack, or do harm, if it were opened."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    if trap == "fifo":
        os.mkfifo(path)
    elif trap == "folder":
        path.mkdir()
    else:
        path.symlink_to({"device": "/dev/zero", "kernel": "/proc/kmsg", "loop": path.name}[trap])


def traced(job, folder, calls):
    """Dumps the job under strace. Returns the dump's text, and strace's lines for the given
    calls."""
    strace = [tool("strace"), "-f", "-y", "-o", folder / "calls", "-e", f"trace={calls}"]
    result = run(job.pid, prefix=strace, env={"ASAN_OPTIONS": "detect_leaks=0"})
    return result.stdout, (folder / "calls").read_text(errors="replace").splitlines()


def check_untouched(job, folder, *names):
    text, calls = traced(job, folder, "open,openat")
    assert "call_back" in text and any("libc.so" in call for call in calls)
    # Two kinds of open are harmless: O_PATH has no effect on a file, and a deleted file is the copy
    # that the target has mapped.
    opened = [call for call in calls if "O_PATH" not in call and not call.endswith(">(deleted)")]
    assert not [call for call in opened
                if any(name in call for name in ("/dev/zero", "kmsg", *names))]
    return text


@pytest.fixture
def loader(build):
    return build("loader.c", "-ldl")


@pytest.mark.parametrize("trap", TRAPS)
def test_a_trap_in_place_of_a_library(spawn, build, loader, tmp_path, trap):
    path = tmp_path / "libvendor.so"
    shutil.copy(build(*LIBRARY), path)
    job = spawn(loader, "file", path).settle()
    set_trap(trap, path)
    set_trap(trap, tmp_path / "libvendor.so (deleted)")
    assert "vendor_entry" in check_untouched(job, tmp_path, "libvendor.so")


def split_library(build, folder):
    shutil.copy(build(*LIBRARY), folder / "vendor.debug")
    output_of("objcopy", "--strip-all", f"--add-gnu-debuglink={folder}/vendor.debug",
              folder / "vendor.debug", folder / "libvendor.so")
    return folder / "libvendor.so"


@pytest.mark.parametrize("trap", TRAPS)
def test_a_trap_in_place_of_a_debug_file(spawn, build, loader, tmp_path, trap):
    job = spawn(loader, "file", split_library(build, tmp_path)).settle()
    assert "vendor_hidden" in functions(only_thread(job))
    set_trap(trap, tmp_path / "vendor.debug")
    assert "vendor_hidden" not in check_untouched(job, tmp_path, "vendor.debug")


@pytest.mark.parametrize("trap", ["fifo", "device"])
@pytest.mark.parametrize("kind", ["dwz", "dwo"])
def test_a_trap_in_place_of_a_file_that_dwarf_refers_to(spawn, build, loader, tmp_path, kind, trap):
    if kind == "dwz":
        copies = [shutil.copy(build(*LIBRARY), tmp_path / name) for name in ("libvendor.so", "b")]
        output_of("dwz", "-m", tmp_path / "part", "-M", tmp_path / "part", *copies)
        part = tmp_path / "part"
    else:
        compile_into(tmp_path / "libvendor.so", *LIBRARY, "-gsplit-dwarf")
        [part] = tmp_path.glob("*.dwo")
    set_trap(trap, part)
    job = spawn(loader, "file", tmp_path / "libvendor.so").settle()
    assert "vendor_hidden" in check_untouched(job, tmp_path, part.name)


@pytest.mark.parametrize("trap", TRAPS[:4])
def test_a_trap_in_place_of_a_perf_map(spawn, loader, tmp_path, request, trap):
    job = spawn(loader).settle()
    path = tmp_path.joinpath(f"/tmp/perf-{job.pid}.map")
    request.addfinalizer(path.unlink)
    set_trap(trap, path)
    assert "generated code" in check_untouched(job, tmp_path, path.name)


@needs_root
@pytest.mark.parametrize("link", ["{}/secret/vendor.debug", "../" * 20 + "{}/secret/vendor.debug"],
                         ids=["absolute", "upwards"])
def test_no_link_leads_out_of_a_container(spawn, build, loader, tmp_path, link):
    library, secret = split_library(build, tmp_path), tmp_path / "secret"
    secret.mkdir()
    (tmp_path / "vendor.debug").rename(secret / "vendor.debug")
    (tmp_path / "vendor.debug").symlink_to(link.format(tmp_path))
    assert "vendor_hidden" in functions(only_thread(spawn(loader, "file", library).settle()))
    inside = spawn(tool("unshare"), "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"',
                   secret, loader, "file", library).settle()
    assert "vendor_hidden" not in functions(only_thread(inside))


@needs_root
def test_root_reads_no_file_that_the_target_could_not(spawn, build, loader, public_folder):
    folder = public_folder / "private-debug-file"
    folder.mkdir(0o755)
    job = spawn(loader, "file", split_library(build, folder), user=NOBODY, group=NOBODY).settle()
    assert "vendor_hidden" in functions(only_thread(job))
    (folder / "vendor.debug").chmod(0o600)
    assert "vendor_hidden" not in functions(only_thread(job))


@needs_root
@pytest.mark.parametrize("words", [["dump"], ["record", "--force", "-d", "10ms"]])
def test_another_users_link_is_not_written_through(spawn, loader, tmp_path, words):
    (tmp_path / "victim").write_text("precious")
    (tmp_path / "out").symlink_to("victim")
    os.chown(tmp_path / "out", NOBODY, NOBODY, follow_symlinks=False)
    assert "Permission denied" in run(*words, "-o", tmp_path / "out", spawn(loader).pid,
                                      status=1).stderr
    assert (tmp_path / "victim").read_text() == "precious"


@needs_root
def test_another_user_is_not_handed_the_output(spawn, loader, tmp_path):
    pid = spawn(loader).pid
    os.mkfifo(tmp_path / "fifo")
    for name in "plain", "linked":
        (tmp_path / name).touch()
    os.link(tmp_path / "linked", tmp_path / "theirs")
    for name in "fifo", "plain", "linked":
        os.chown(tmp_path / name, NOBODY, NOBODY)
    run("--locals", "-o", tmp_path / "plain", pid)
    assert (tmp_path / "plain").stat().st_uid == 0
    for name in "fifo", "linked":
        assert "Permission denied" in run("--locals", "-o", tmp_path / name, pid, status=1).stderr
    assert (tmp_path / "theirs").read_text() == ""


def test_nothing_of_the_targets_is_executed(spawn, faults, tmp_path):
    job = spawn(system_python(), SCENES / "crashes.py", faults, "null").settle()
    text, calls = traced(job, tmp_path, "execve,mmap,mprotect,ptrace,process_vm_writev")
    assert "py <module>" in text and sum("execve(" in call for call in calls) == 1
    theirs = [call for call in calls if str(system_python()) in call]
    assert theirs and not [call for call in theirs if "PROT_EXEC" in call]
    assert not [call for call in calls if re.search("POKE|SETREG|writev|mprotect.*PROT_EXEC", call)]


@pytest.mark.parametrize("before", [None, "file", "link"])
def test_files_with_locals_are_private(spawn, tmp_path, before):
    def prepare(name):
        if before:
            (tmp_path / f"{name}.real").touch(0o644)
            (os.rename if before == "file" else os.symlink)(tmp_path / f"{name}.real",
                                                            tmp_path / name)
        return tmp_path / name

    job = spawn(system_python(), SCENES / "values.py")
    run("--no-lines", "--locals", "-o", prepare("dump.json"), job.pid, umask=0)
    run("report", "-o", prepare("report.txt"), tmp_path / "dump.json", umask=0)
    run("--no-lines", "-o", prepare("plain.txt"), job.pid, umask=0o022)
    assert [stat.S_IMODE((tmp_path / name).stat().st_mode)
            for name in ("dump.json", "report.txt", "plain.txt")] == [0o600, 0o600, 0o644]
