"""Runs commands as the ordinary user of a guest."""
import shutil
import subprocess
from pathlib import Path

from .jobs import PATIENCE, SCENES, wait_for

USER = "tester"


def sysctl_file(name):
    return Path("/proc/sys", *name.split("."))


def set_sysctl(name, value):
    sysctl_file(name).write_text(str(value))


def set_yama(scope):
    set_sysctl("kernel.yama.ptrace_scope", scope)


class Account:
    """Unlike a Job, what this starts has allowed nobody to trace it. The folder has train.py."""

    def __init__(self, folder):
        self.folder, self.started = folder, []
        folder.mkdir()
        shutil.chown(folder, USER)
        shutil.copy(SCENES / "train.py", folder)

    def start(self, line):
        self.started.append(subprocess.Popen(
            ["sh", "-c", line], user=USER, group=USER, extra_groups=[], cwd=self.folder, text=True,
            env={"PATH": "/usr/local/bin:/usr/bin", "LANG": "C.UTF-8", "TERM": "xterm"},
            start_new_session=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        return self.started[-1]

    def finish(self, process, status=0):
        output, errors = process.communicate(timeout=PATIENCE)
        assert process.returncode == status, errors
        return subprocess.CompletedProcess(process.args, status, output, errors)

    def run(self, line, status=0):
        return self.finish(self.start(line), status)

    def await_job(self):
        """Waits until train.py is in position, and returns its PID."""
        return int(wait_for((self.folder / "pid").exists, "the job has started")
                   and (self.folder / "pid").read_text())

    def tell_job(self, order):
        (self.folder / order).touch()
