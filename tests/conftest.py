import contextlib
import functools
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from support.jobs import SCENES, TESTS, Job
from support.terminals import Screen
from support.tools import find_python, from_conda, output_of, system_python

OLD_VERSIONS = ["2.7", "3.4"]
# How the interpreter is linked. "static" is what Ubuntu ships.
SHAPES = {
    "static": ["-no-pie", "-Wl,-E", "-s"],
    "static-pie": ["-pie", "-Wl,-E"],
    "embedded": ["-no-pie", "-fno-pie", "-s"],
}


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"under CI a skip is a failure: {report.longrepr[-1]}"


@pytest.fixture(scope="session")
def workshop():
    """A folder that other users can read too."""
    folder = Path(tempfile.mkdtemp(prefix="lwpstack-tests-"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def build(workshop):
    """Compiles a file of tests/programs, once for each set of flags."""
    @functools.cache
    def compiled(source, *flags, name=None, compiler=None):
        folder = Path(tempfile.mkdtemp(dir=workshop))
        folder.chmod(0o755)
        program = folder / (name or Path(source).stem)
        output_of(compiler or ("g++" if source.endswith(".cc") else "gcc"), "-O2", "-w",
                  "-D_GNU_SOURCE", TESTS / "programs" / source, *flags, "-pthread", "-o", program)
        return program
    return compiled


@pytest.fixture
def spawn():
    with contextlib.ExitStack() as jobs:
        yield lambda *command, **options: jobs.enter_context(Job(*command, **options))


@pytest.fixture
def lives(spawn, build):
    """Starts a scene of lives.c. Keywords are its settings."""
    return lambda scene, **settings: spawn(build("lives.c", "-g", "-ldl"), scene, env=settings)


@pytest.fixture
def screen(tmp_path):
    with Screen(tmp_path) as opened:
        yield opened


@pytest.fixture
def mill(spawn):
    return spawn(system_python(), SCENES / "mill.py").settle()


@pytest.fixture
def crossing(build):
    return build("crossing.c", "-g", "-shared", "-fPIC", "-fno-omit-frame-pointer")


class Python:
    def __init__(self, spawn, program, env=None):
        self.spawn, self.program, self.env = spawn, program, env

    def start(self, scene, *arguments, **options):
        return self.spawn(self.program, SCENES / scene, *arguments, env=self.env, **options)


def link_python(build, version, shape):
    home = from_conda(f"python-{version}", "python").parent.parent
    pattern = f"libpython{version}*.so" if shape == "embedded" else "python*/config*/libpython*.a"
    [library] = (home / "lib").glob(pattern)
    wide = ["-DWIDE_ARGUMENTS"] if version != "2.7" else []
    program = build("python_stub.c", *wide, *SHAPES[shape], "-fno-lto", library, "-lm", "-ldl",
                    "-lutil", f"-Wl,-rpath,{home}/lib", name="trainer")
    return program, {"PYTHONHOME": home}


def make_python(name, spawn, build):
    version, _, shape = name.partition("-")
    if shape:
        return Python(spawn, *link_python(build, version, shape))
    return Python(spawn, system_python() if version == "system" else find_python(version))


@pytest.fixture(params=OLD_VERSIONS)
def old_python(request, spawn, build):
    """The versions that do not retry a call after EINTR."""
    return make_python(request.param, spawn, build)


@pytest.fixture(params=[*OLD_VERSIONS, "system"])
def python(request, spawn, build):
    return make_python(request.param, spawn, build)


@pytest.fixture(params=[*OLD_VERSIONS, "system",
                        *(f"{version}-{shape}" for version in OLD_VERSIONS for shape in SHAPES)])
def any_python(request, spawn, build):
    """Every version in every shape."""
    return make_python(request.param, spawn, build)
