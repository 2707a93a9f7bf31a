"""The fixtures that the test files share, and the rules for running them as root and under CI."""
import contextlib
import functools
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from support import pythons
from support.browsers import console_messages, start_browser
from support.hangs import await_scene
from support.installing import make_clone
from support.jobs import PATIENCE, SCENES, Job, end_with_descendants, wait_for
from support.processor import MACHINE
from support.product import PROGRAM
from support.slow_fs import SlowFileSystem
from support.terminals import Screen
from support.tools import compile_into, system_python, tool
from support.verdicts import SETTINGS, await_ready, command_of


def pytest_configure():
    """Restores SIGINT and SIGQUIT. A shell ignores both in a command that it runs in the
    background, and the tests' jobs would inherit that."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGQUIT, signal.SIG_DFL)


def is_barred(item):
    only_on = item.get_closest_marker("only_on")
    return (item.get_closest_marker("needs_root") and os.geteuid()
            or only_on and only_on.args != (MACHINE,))


def pytest_collection_modifyitems(config, items):
    """Leaves out the tests for another processor. Those marked needs_root, which change user or
    namespace, are left out unless run by root."""
    barred = list(filter(is_barred, items))
    config.hook.pytest_deselected(items=barred)
    items[:] = [item for item in items if item not in barred]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"under CI a skip is a failure: {report.longrepr[-1]}"


@pytest.fixture(scope="session")
def public_folder():
    """A temporary folder that other users can read, unlike tmp_path."""
    folder = Path(tempfile.mkdtemp(prefix="lwpstack-tests-"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def build(public_folder):
    """Compiles a file of tests/programs, once for each set of flags."""
    @functools.cache
    def compiled(source, *flags, name=None, compiler=None):
        folder = Path(tempfile.mkdtemp(dir=public_folder))
        folder.chmod(0o755)
        return compile_into(folder / (name or Path(source).stem), source, *flags, compiler=compiler)
    return compiled


@pytest.fixture
def run_limited(public_folder):
    """Runs lwpstack under setpriv with the given options, from a copy that any user can reach."""
    program = public_folder / "lwpstack"
    if not program.exists():
        shutil.copy(PROGRAM, program)
    return lambda limits, *arguments: subprocess.run(
        [tool("setpriv"), *limits, program, *map(str, arguments)], capture_output=True, text=True,
        timeout=PATIENCE)


@pytest.fixture
def spawn():
    """Starts a Job, and kills it when the test ends."""
    with contextlib.ExitStack() as jobs:
        yield lambda *command, **options: jobs.enter_context(Job(*command, **options))


@pytest.fixture
def lifecycle(spawn, build):
    """Starts a scene of lifecycle.c. Keyword arguments become its environment variables."""
    return lambda scene, **settings: spawn(build("lifecycle.c", "-g", "-ldl"), scene, env=settings)


@pytest.fixture
def screen(tmp_path):
    with Screen(tmp_path) as opened:
        yield opened


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    with start_browser(tmp_path_factory.mktemp("browser")) as driver:
        yield driver


@pytest.fixture
def browser(chromium):
    console_messages(chromium)
    return chromium


@pytest.fixture
def on_off(spawn):
    return spawn(system_python(), SCENES / "on_off.py").settle()


@pytest.fixture
def hung(spawn):
    return spawn(system_python(), SCENES / "hangs.py", "rlocks").settle()


@pytest.fixture
def clone(tmp_path):
    return make_clone(tmp_path)


@pytest.fixture
def crossing(build):
    """The shared library whose C frames go between Python frames."""
    return build("crossing.c", "-g", "-shared", "-fPIC", "-fno-omit-frame-pointer")


@pytest.fixture
def faults(build):
    """The shared library whose functions crash or spin."""
    return build("crashes.c", "-g", "-shared", "-fPIC")


@pytest.fixture
def watch(spawn, tmp_path):
    """Starts `lwpstack watch` on a job, and waits until it has attached. Dumps go to tmp_path."""
    def started(job, *arguments, output="dump.json", **options):
        watcher = spawn(PROGRAM, "watch", "--no-lines", "-o", tmp_path / output, *arguments,
                        job.pid, ready=False, stderr=subprocess.PIPE, **options)
        wait_for(job.is_traced, "it is watched")
        return watcher
    return started


@pytest.fixture
def slow_fs(spawn, build, public_folder):
    """Mounts a SlowFileSystem, whose requests each take the given number of seconds."""
    return lambda delay: SlowFileSystem(spawn, build("slow_fs.c"),
                                        tempfile.mkdtemp(dir=public_folder), delay)


@pytest.fixture
def locks(spawn, build):
    """Starts a scene of locks.c."""
    return lambda *scene: spawn(build("locks.c", "-g"), *scene)


@pytest.fixture
def hang(build):
    """Starts a scene of hangs.py, and waits until /proc shows that it hangs."""
    def started(python, scene, **env):
        job = python.start("hangs.py", scene, build("locks.c", "-g", "-shared", "-fPIC"),
                           env={"PYTHON_GIL": 1, "PYTHONWARNINGS": "ignore", **env})
        job.process.stdin.write(b"\n")
        return await_scene(job, scene)
    return started


@pytest.fixture
def start(spawn, public_folder, request):
    """Starts a job of tests/hangs in a folder of its own, and waits until it is ready."""
    def started(path, version, *arguments):
        folder = Path(tempfile.mkdtemp(dir=public_folder))
        job = spawn(*command_of(path, version, folder), *arguments, cwd=folder, ready=False,
                    env={"TMPDIR": folder, **SETTINGS})
        request.addfinalizer(lambda: end_with_descendants(job))
        return await_ready(job)
    return started


def python_fixture(names):
    """Makes a fixture that runs its test once on each of the named interpreters."""
    @pytest.fixture(params=pythons.chosen(names))
    def fixture(request, spawn, build):
        return pythons.make_python(request.param, spawn, build)
    return fixture


old_python = python_fixture(pythons.OLD)
# A few interpreters are enough where a test reads frames in a way that other tests cover on all.
some_python = python_fixture(pythons.FEW)
python = python_fixture(pythons.ALL)
any_python = python_fixture(pythons.BUILDS)
