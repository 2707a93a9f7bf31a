"""Tests that each job in tests/hangs gets the verdict that its header gives.

The jobs in hangs/services need root, and run only if LWPSTACK_SERVICES is set, as scripts/verdicts
does."""
import json
import os
import re
import tempfile
import time
from pathlib import Path

import pytest

from support import pythons
from support.jobs import end_with_descendants
from support.product import DUMPS, run, whole_dump
from support.tools import find_python, from_conda
from support.verdicts import HANGS, await_quiet, check_verdict, header_of

FOLDERS = ["threads", *(["services"] if os.environ.get("LWPSTACK_SERVICES") else [])]
BANNER = (r"^ (Deadlock|Orphaned lock|Blocked by a process|Nobody to wake it|Lost task|Stopped"
          r"|Frozen|Odd one out)( \(inferred\))?: ")
OWN_NETWORK = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def jobs(healthy):
    paths = [path for folder in FOLDERS for path in sorted((HANGS / folder).glob("*.py"))
             if (header_of(path)["verdict"] == ["none"]) == healthy]
    return [pytest.param(path, version, id=f"{path.stem}-{version}") for path in paths
            for version in pythons.chosen(header_of(path)["python"][0].split())]


def jobs_for_top(healthy):
    """Each job on one interpreter, since `top` reads waits with the same code as a dump."""
    return list({job.values[0]: job for job in jobs(healthy)}.values())


@pytest.fixture
def start(spawn, public_folder, request):
    def started(path, version, *arguments):
        folder = Path(tempfile.mkdtemp(dir=public_folder))
        python = from_conda("python-services", "python") if version == "services" \
            else find_python(version)
        prefix = OWN_NETWORK if path.parent.name == "services" else []
        job = spawn(*prefix, python, path, *arguments, cwd=folder, ready=False,
                    env={"TMPDIR": folder, "PYTHONWARNINGS": "ignore"})
        request.addfinalizer(lambda: end_with_descendants(job))
        assert job.read_line() == "ready"
        return job
    return started


@pytest.mark.parametrize("path, version", jobs(healthy=False))
def test_a_hung_job_gets_its_verdict_live_and_from_the_saved_dump(start, tmp_path, path, version):
    header = header_of(path)
    job = start(path, version)
    await_quiet(job, len(header["busy"]))
    saved = tmp_path / "dump.json"
    run("-s", "--no-lines", "-o", saved, job.pid)
    live = json.loads(saved.read_text())
    check_verdict(header, live, run("report", saved).stdout)
    again = json.loads(run("report", "-f", "json", saved).stdout)
    assert (again["findings"], again["summary"]) == (live["findings"], live["summary"])


@pytest.mark.parametrize("version", pythons.chosen(["2.7", "3.4", "3.11"]))
def test_a_fork_that_comes_before_the_gils_holder_is_recorded(start, version):
    job = start(HANGS / "threads" / "fork_without_gil.py", version, "hold_unrecorded")
    await_quiet(job, 0)
    [finding] = whole_dump("-s", job.pid)["findings"]
    assert finding["kind"] == "orphaned-lock"
    assert "GIL" in finding["text"] and "fork" in finding["text"]


@pytest.mark.parametrize("path, version", [job for job in jobs_for_top(healthy=False)
                                           if header_of(job.values[0])["kind"]])
def test_top_makes_the_finding_that_a_dump_makes(start, screen, tmp_path, path, version):
    header = header_of(path)
    job = start(path, version)
    await_quiet(job, len(header["busy"]))
    for options in [], ["-s"]:
        findings = whole_dump(*options, job.pid)["findings"]
        if findings:
            break
    screen.resize(200, 40)
    screen.start(*options, job.pid)
    screen.expect(BANNER + re.escape(findings[0]["text"].splitlines()[0][:100]))
    screen.press("d", str(tmp_path / "saved.json"), "Enter").expect("Saved")
    saved = json.loads((tmp_path / "saved.json").read_text())["findings"]
    assert [finding["kind"] for finding in saved] == header["kind"]
    assert saved[0]["threads"] == findings[0]["threads"]


@pytest.mark.parametrize("path, version", jobs(healthy=True))
def test_a_healthy_job_is_never_accused(start, path, version):
    job = start(path, version)
    for _ in range(DUMPS):
        dump = whole_dump("-s", job.pid, status=None)
        assert dump["findings"] == [] and dump["summary"]


@pytest.mark.parametrize("options", [[], ["-s"]], ids=["alone", "with-children"])
@pytest.mark.parametrize("path, version", jobs_for_top(healthy=True))
def test_top_never_accuses_a_healthy_job(start, screen, path, version, options):
    screen.resize(200, 40)
    screen.start(*options, start(path, version).pid)
    for _ in range(DUMPS):
        text = screen.text()
        assert "[Threads]" in text and not re.search(BANNER, text, re.MULTILINE), text
        time.sleep(0.03)
