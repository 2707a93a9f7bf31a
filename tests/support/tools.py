"""Finds and runs the interpreters and other programs that tests use. If one is missing, the test is
skipped."""
import atexit
import functools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from .jobs import PATIENCE, TESTS
from .processor import IS_ARM

CACHES = (os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") if os.geteuid() \
    else "/var/cache"
CACHE = Path(os.environ.get("LWPSTACK_CACHE") or Path(CACHES, "lwpstack"))
SYSTEM_PYTHON = "/usr/bin/python3"


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def output_of(*command, check=True, **options):
    return subprocess.run([tool(str(command[0])), *map(str, command[1:])], check=check, text=True,
                          stdout=subprocess.PIPE, timeout=PATIENCE, **options).stdout


def compile_into(program, source, *flags, compiler=None):
    """Compiles the file `source` of tests/programs into `program`."""
    output_of(compiler or ("g++" if source.endswith(".cc") else "gcc"), "-O2", "-w",
              "-D_GNU_SOURCE", TESTS / "programs" / source, *flags, "-pthread", "-o", program)
    return program


def from_conda(environment, program):
    path = CACHE / "envs" / environment / "bin" / program
    return path if path.exists() else pytest.skip(f"no {environment} environment in {CACHE}")


@functools.cache
def version_of(python, home=None):
    return output_of(python, "-c", "import sys; print(sys.version.split()[0])",
                     env={"PYTHONHOME": home} if home else None).strip()


def find_python(version):
    for path in (CACHE / "envs" / f"python-{version}" / "bin" / "python",
                 f"/usr/bin/python{version}", f"/usr/local/bin/python{version}"):
        if os.path.exists(path):
            return Path(path)
    pytest.skip(f"no Python {version}")


@functools.cache
def system_python():
    """A copy of Debian's Python, which is stripped and optimised. The copy has no build ID or debug
    link, so it does not get the symbols that python3-dbg installs."""
    if not version_of(SYSTEM_PYTHON).startswith("3.11."):
        pytest.skip("the system's Python is not 3.11")
    return stripped_copy(SYSTEM_PYTHON, "python3")


def stripped_copy(program, name):
    folder = Path(tempfile.mkdtemp(prefix="lwpstack-tests-"))
    folder.chmod(0o755)
    atexit.register(shutil.rmtree, folder)
    output_of("objcopy", "--strip-all", "-R", ".note.gnu.build-id", "-R", ".gnu_debuglink", program,
              folder / name, stderr=subprocess.DEVNULL)
    return folder / name


def parse_stacks(listing, thread_pattern):
    stacks = {}
    for line in listing.splitlines():
        if match := re.match(thread_pattern, line):
            frames = stacks[int(match[1])] = []
        elif match := re.match(r"#\d+\s+(0x[0-9a-f]+)", line):
            frames.append(int(match[1], 16))
    return stacks


def corrected(pid, read_stacks):
    """On aarch64, a debugger's stop moves a sleeping thread back to the instruction of its call.
    This gives such a thread the address that /proc showed before."""
    pcs = {int(path.parent.name): path.read_text().split()[-1]
           for path in Path(f"/proc/{pid}/task").glob("*/syscall") if IS_ARM}
    stacks = read_stacks()
    for tid, frames in stacks.items():
        if frames and hex(frames[0] + 4) == pcs.get(tid):
            frames[0] += 4
        # eu-stack repeats a _start that has no unwind table.
        if IS_ARM and frames[1:] and frames[-1] == frames[-2]:
            frames.pop()
    return stacks


def eu_stack(pid):
    """The address of each frame according to eu-stack, by TID."""
    # The exit status is ignored: if _start has no unwind table, eu-stack lists every frame and then
    # fails.
    return corrected(pid, lambda: parse_stacks(output_of(
        "eu-stack", "-q", "-n", "0", "-p", pid, env={"DEBUGINFOD_URLS": ""}, check=False),
        r"TID (\d+):"))


GDB_STACKS = """
for thread in gdb.selected_inferior().threads():
    thread.switch()
    print("TID", thread.ptid[1])
    frame = gdb.newest_frame()
    while frame and frame.pc():
        if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
            print("#0", hex(frame.pc()))
        frame = frame.older()
"""


def debugger_stack(pid):
    """The same, for stacks that eu-stack gets wrong on aarch64, where gdb gives them instead: those
    with a signal frame or with signed return addresses."""
    if not IS_ARM:
        return eu_stack(pid)
    return corrected(pid, lambda: parse_stacks(output_of(
        "gdb", "-nx", "-batch", "-iex", "set debug-file-directory", "-iex",
        "set auto-load off", "-iex", "set backtrace past-main", "-p", pid, "-ex",
        f"python exec({GDB_STACKS!r})", stderr=subprocess.DEVNULL), r"TID (\d+)"))


def marked_line(source, mark):
    """The number of the line in a test program that says /* line: MARK */."""
    lines = (TESTS / "programs" / source).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if f"/* line: {mark} */" in line]
    return number
