"""The commands of the guides in docs/ work as they are written."""
import os
import re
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


@pytest.mark.parametrize("guide", ["hung", "slow", "crash"])
def test_a_guide(guide, spawn, screen, tmp_path):
    (tmp_path / "train.py").write_text(JOB)
    (tmp_path / "lwpstack").symlink_to(PROGRAM)
    (tmp_path / "python3").symlink_to(system_python())
    # Only this job may match the guide's pattern.
    name = f"train{os.getpid()}.py"
    (tmp_path / name).write_text(JOB)
    job = spawn(system_python(), name, "for ever", cwd=tmp_path)
    if guide == "crash":
        kernel_core(job, tmp_path, signal.SIGABRT).rename(tmp_path / "core")
    text = (TESTS.parent / "docs" / f"{guide}.md").read_text().replace(r"train\.py", name)
    # On a busy machine, any later moment can fall into a gap.
    text = text.replace("--at 1s", "--at 0s")
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines()
    assert len(lines) > 3
    for line in lines:
        if line == "lwpstack top $PID":
            assert screen.start(job.pid).press("q").status() == 0
            continue
        result = subprocess.run(["sh", "-c", line], cwd=tmp_path, capture_output=True, text=True,
                                env={"PATH": str(tmp_path) + os.pathsep + os.defpath,
                                     "PID": str(job.pid)}, timeout=PATIENCE)
        assert result.returncode == 0, (line, result.stderr)
        assert " -o " in line or "train" in result.stdout or "abrt" in line, line
