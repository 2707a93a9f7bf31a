"""Tests that each job in tests/hangs gets the verdict that its header gives.

The jobs in hangs/services and hangs/runtimes run only if LWPSTACK_SERVICES is set, as
scripts/verdicts does. Those in hangs/ranks take long to start, so test_ranks.py checks all that
applies to each in one run."""
import json
import re
import time

import pytest

from support import pythons
from support.jobs import children_of, wait_for
from support.product import DUMPS, run, whole_dump
from support.verdicts import (BANNER, FOLDERS, HANGS, await_quiet, check_live_and_saved, header_of,
                              jobs, jobs_once)

OTHERS = [folder for folder in FOLDERS if folder not in ("ranks", "runtimes")]


@pytest.mark.parametrize("path, version", jobs(False, OTHERS))
def test_a_hung_job_gets_its_verdict_live_and_from_the_saved_dump(start, tmp_path, path, version):
    header = header_of(path)
    job = start(path, version)
    await_quiet(job, len(header["busy"]))
    check_live_and_saved(header, job, tmp_path)


@pytest.mark.parametrize("version", pythons.chosen(["2.7", "3.4", "3.11"]))
def test_a_fork_that_comes_before_the_gils_holder_is_recorded(start, version):
    job = start(HANGS / "threads" / "fork_without_gil.py", version, "hold_unrecorded")
    await_quiet(job, 0)
    [finding] = whole_dump("-s", job.pid)["findings"]
    assert finding["kind"] == "orphaned-lock"
    assert "GIL" in finding["text"] and "fork" in finding["text"]


def test_a_thread_that_wakes_to_ask_for_an_orphaned_gil_still_waits(start):
    """With a switch interval of 0.3 ms, some of the dumps catch the thread awake."""
    job = start(HANGS / "threads" / "fork_without_gil.py", "3.4", "hold", 0.0003)
    [child] = children_of(job.pid)
    wait_for(lambda: "GIL" in run("--no-lines", child).stdout, "the child asks for the GIL")
    for _ in range(60):
        [thread] = whole_dump(child)["processes"][0]["threads"]
        assert thread["wait"]["kind"] == "gil"


def test_a_thread_that_wakes_to_ask_for_its_own_gil_is_not_said_to_compute(start, tmp_path):
    """With a switch interval of 0.05 ms, some of the dumps catch the thread awake."""
    job = start(HANGS / "threads" / "gil_twice.py", "3.4", 0.00005)
    wait_for(lambda: "waits for itself" in run("--no-lines", job.pid).stdout, "the job deadlocks")
    saved = tmp_path / "live.json"
    for _ in range(40):
        run("--no-lines", "-o", saved, job.pid)
        live = json.loads(saved.read_text())
        assert "keeps_gil" not in live["processes"][0]["threads"][0]
        assert json.loads(run("report", "-f", "json", saved).stdout)["summary"] == live["summary"]
    # A saved dump must still know that the thread waits for the GIL, and not for a processor.
    live["processes"][0]["cpu_quota_percent"] = 10
    saved.write_text(json.dumps(live))
    assert "throttled" not in run("report", saved).stdout.split("\nSummary\n")[1].split("\n\n")[0]


@pytest.mark.parametrize("path, version", [job for job in jobs_once(False, OTHERS)
                                           if header_of(job.values[0])["kind"]])
@pytest.mark.left_out_of_ci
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


@pytest.mark.parametrize("path, version", jobs(True, OTHERS))
def test_a_healthy_job_is_never_accused(start, path, version):
    job = start(path, version)
    for _ in range(DUMPS):
        dump = whole_dump("-s", job.pid, status=None)
        assert dump["findings"] == [] and dump["summary"]


@pytest.mark.parametrize("options", [[], ["-s"]], ids=["alone", "with-children"])
@pytest.mark.parametrize("path, version", jobs_once(True, OTHERS))
def test_top_never_accuses_a_healthy_job(start, screen, path, version, options):
    screen.resize(200, 40)
    screen.start(*options, start(path, version).pid)
    for _ in range(DUMPS):
        text = screen.text()
        assert "[Threads]" in text and not re.search(BANNER, text, re.MULTILINE), text
        time.sleep(0.03)
