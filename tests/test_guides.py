"""The commands of the guides hung.md, slow.md and crash.md work as they are written.

Each line of a guide's `sh` blocks goes to a shell unchanged. The guides have two placeholders, $PID
and $SCRIPT, which the test sets as environment variables.
"""
import os
import re
import shlex
import signal
import subprocess

import pytest

from support.crashes import kernel_core
from support.jobs import PATIENCE, TESTS
from support.product import PROGRAM
from support.tools import system_python

JOB = """import sys, time
print("ready", flush=True)
while sys.argv[1:] or time.process_time() < 0.3:
    sum(range(1000))
"""


def run_in_terminal(screen, line, environment):
    """Types the line into a shell, waits for the live view, and quits it."""
    settings = shlex.join(f"{name}={value}" for name, value in environment.items())
    screen.run(f"export {settings}").run(line).expect(r"Threads \d+:")
    assert screen.press("q").status() == 0


@pytest.mark.parametrize("guide", ["hung", "slow", "crash"])
def test_a_guide(guide, spawn, screen, tmp_path):
    (tmp_path / "train.py").write_text(JOB)
    (tmp_path / "lwpstack").symlink_to(PROGRAM)
    (tmp_path / "python3").symlink_to(system_python())
    # The name is unique, so that --match selects no other process on this machine.
    script = f"train{os.getpid()}.py"
    (tmp_path / script).write_text(JOB)
    job = spawn(system_python(), script, "for ever", cwd=tmp_path)
    if guide == "crash":
        kernel_core(job, tmp_path, signal.SIGABRT).rename(tmp_path / "core")
    environment = {"PATH": str(tmp_path) + os.pathsep + os.defpath, "PID": str(job.pid),
                   "SCRIPT": script}
    text = (TESTS.parent / "docs" / f"{guide}.md").read_text()
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines()
    assert len(lines) > 3
    for line in lines:
        if line.startswith("lwpstack top "):
            run_in_terminal(screen, line, environment)
            continue
        result = subprocess.run(["sh", "-c", line], cwd=tmp_path, capture_output=True, text=True,
                                env=environment, timeout=PATIENCE)
        assert result.returncode == 0, (line, result.stderr)
        assert " -o " in line or "train" in result.stdout or "abrt" in line, line
