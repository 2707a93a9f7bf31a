"""The tests in this folder change settings of the whole machine, so they run only in a guest of
scripts/guests. There they act as an ordinary user, who may use sudo."""
import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support.guests import USER, Account, set_sysctl
from support.product import PROGRAM

collect_ignore_glob = [] if os.environ.get("LWPSTACK_GUEST") else ["test_*.py"]


@pytest.fixture(scope="session")
def installed():
    """Puts lwpstack on everyone's PATH, and makes the user."""
    shutil.copy(PROGRAM, "/usr/local/bin/lwpstack")
    Path("/etc/hosts").write_text(f"127.0.0.1 localhost {os.uname().nodename}\n")
    subprocess.run(["useradd", USER], check=True)
    Path(f"/etc/sudoers.d/{USER}").write_text(f"{USER} ALL=(ALL) NOPASSWD: ALL\n")


@pytest.fixture
def user(installed, public_folder, request):
    """The user's account, with an empty working directory. Debian's settings are put back after."""
    account = Account(public_folder / request.node.name.replace("/", "-"))
    yield account
    for process in account.started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
    set_sysctl("kernel.perf_event_paranoid", 3)
    with contextlib.suppress(OSError):
        set_sysctl("kernel.yama.ptrace_scope", 0)
