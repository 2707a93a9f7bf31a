"""The builds of CPython that tests run on, and how to find or link each."""
import functools
import os
from pathlib import Path

from .jobs import SCENES, TESTS
from .processor import IS_ARM, by_processor
from .tools import (CACHE, find_python, from_conda, output_of, stripped_copy, system_python, tool,
                    version_of)

ROWS = ["2.7", *(f"3.{minor}" for minor in range(4, 16)), "3.13t", "3.14t"]
# Those of which there is a package for aarch64.
ARM_ROWS = ["2.7", *(f"3.{minor}" for minor in range(9, 15)), "3.13t", "3.14t"]
# These versions do not retry a system call after EINTR, so a careless stop breaks their programs.
OLD = by_processor(["2.7", "3.4"], ["2.7"])
# One version for each way in which CPython stores its frames.
FEW = [*OLD, "system", by_processor("3.15", "3.14")]
ALL = by_processor([*ROWS, "system", "system-dbg"], [*ARM_ROWS, "system"])
# The struct offsets of these first releases differ from those of their latest patch release.
FIRST_RELEASES = by_processor(["3.7.1", "3.13.0", "3.14.0"], [])
STRIPPED = [f"{version}-stripped" for version in ("3.6", "3.9", "3.14") if version in ALL]
# Linker flags for each way of linking an interpreter. "static" is what Ubuntu ships.
SHAPES = {
    "static": ["-no-pie", "-Wl,-E", "-s"],
    "static-pie": ["-pie", "-Wl,-E"],
    "embedded": ["-no-pie", "-fno-pie", "-s"],
}
# For aarch64, 2.7 has no unwind tables, so a stripped copy has only guessed frames.
BUILDS = [*ALL, *FIRST_RELEASES, *STRIPPED,
          *(f"{version}-{shape}" for version in OLD for shape in SHAPES
            if not (IS_ARM and shape == "static"))]


def chosen(names):
    """Those of `names` that LWPSTACK_PYTHONS lists, separated by spaces. If it lists none of them,
    the first is kept, so that every test still runs once."""
    wanted = os.environ.get("LWPSTACK_PYTHONS", "").split()
    return [name for name in names if name in wanted] or names[:1] if wanted else names


class Python:
    """One build of CPython, which can start a script of tests/scenes."""
    def __init__(self, spawn, program, env=None):
        self.spawn, self.program, self.env = spawn, program, env or {}

    def start(self, scene, *arguments, env=None, **options):
        return self.spawn(self.program, SCENES / scene, *arguments,
                          env={**self.env, **(env or {})}, **options)

    @property
    def version(self):
        return tuple(map(int, self.release.split(".")[:2]))

    @property
    def release(self):
        return version_of(self.program, self.env.get("PYTHONHOME"))

    @property
    def free_threaded(self):
        return self.program.parent.parent.name.endswith("t")


def home_of(version):
    return from_conda(f"python-{version}", "python").parent.parent


def libpython_of(version):
    [library] = (home_of(version) / "lib").glob("libpython*.so.1.0")
    return library


def stub_flags(version):
    """The compiler's flags for programs/python_stub.c."""
    flags = [] if version == "2.7" else ["-DWIDE_ARGUMENTS"]
    return flags if version in OLD else [*flags, "-DNO_CURRENT_STATE"]


def link_python(build, version, shape):
    home = home_of(version)
    pattern = f"libpython{version}*.so" if shape == "embedded" else "python*/config*/libpython*.a"
    [library] = (home / "lib").glob(pattern)
    program = build("python_stub.c", *stub_flags(version), *SHAPES[shape], "-fno-lto", library,
                    "-lm", "-ldl", "-lutil", f"-Wl,-rpath,{home}/lib", name="trainer")
    return program, {"PYTHONHOME": home}


@functools.cache
def strip_python(version):
    home = home_of(version)
    return stripped_copy(home / "bin" / "python", "python"), \
        {"PYTHONHOME": home, "LD_LIBRARY_PATH": home / "lib"}


def make_python(name, spawn, build):
    version, _, shape = name.partition("-")
    if version == "system":
        return Python(spawn, Path(tool("python3.11-dbg")) if shape else system_python())
    if shape == "stripped":
        return Python(spawn, *strip_python(version))
    if shape:
        return Python(spawn, *link_python(build, version, shape))
    return Python(spawn, find_python(version))


def start_gil_contention(python, crossing, **env):
    """Starts a job whose main thread holds the GIL, whose second thread is blocked on a lock, and
    whose third wants the GIL."""
    inner, outer = os.pipe()
    job = python.start("thread_roles.py", "gil", crossing, env={"GATE": inner, **env},
                       pass_fds=[inner])
    job.settle()
    os.write(outer, b"\n")
    assert job.read_line() == "ready"
    job.process.stdin.write(b"\n")
    os.close(inner)
    os.close(outer)
    return job


def make_rows(processor):
    """The table of struct offsets that scripts/python_layout.py makes from the versions in ROWS.
    There is no package of the free-threaded 3.15. A version with none for aarch64 has the headers
    of the one for x86-64."""
    def prefix(version):
        own = CACHE / processor / "envs" / f"python-{version}"
        return own if processor == "aarch64" and version in ARM_ROWS else home_of(version)

    tool(f"{processor}-linux-gnu-gcc")
    return output_of(system_python(), TESTS.parent / "scripts" / "python_layout.py", processor,
                     *map(prefix, ROWS), f"{prefix('3.15')}+free-threaded")
