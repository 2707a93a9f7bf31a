"""Starts the jobs of tests/hangs, and holds a dump to the verdict that each job's header gives.

The header is in the job's docstring, and has these fields:

    python   the interpreters to run it on; `services` is the one that has servers and libraries
    verdict  `finding`: the findings must say it; `summary`: the findings or the summary's first
             three entries must; `none`: there is no finding
    kind     the kind of the job's one finding
    says     a pattern that the verdict and the first screen of the text dump must both match
    advice   a pattern that the advice of the job's first finding must match
    never    a kind of finding that would be wrong
    busy     present if one thread of the hung job keeps computing
"""
import collections
import contextlib
import re
import time
from pathlib import Path

from .jobs import TESTS, descendants_of, wait_for

HANGS = TESTS / "hangs"
SCREEN_LINES = 24
# Each pause that a job makes on the way to its hang is shorter than this, in seconds.
QUIET_TIME = 0.6


def header_of(path):
    fields = collections.defaultdict(list)
    for name, value in re.findall(r"^(\w+): (.*)$", path.read_text().split('"""')[1], re.MULTILINE):
        fields[name].append(value)
    return fields


def demand_of(pid):
    """For each thread of the job, the seconds for which it has had or wanted a processor, and
    whether it wants one now."""
    demand = {}
    for process in pid, *descendants_of(pid):
        with contextlib.suppress(OSError):
            for task in Path(f"/proc/{process}/task").iterdir():
                seconds = sum(map(int, (task / "schedstat").read_text().split()[:2])) / 1e9
                demand[task] = seconds, (task / "stat").read_text().rpartition(") ")[2][0] == "R"
    return demand


def await_quiet(job, busy):
    """Waits until no thread starts or ends, and just the given number of them compute."""
    def is_quiet():
        before = demand_of(job.pid)
        time.sleep(QUIET_TIME)
        after = demand_of(job.pid)
        return before.keys() == after.keys() and busy == sum(
            (before[task][1] and after[task][1])
            or after[task][0] - before[task][0] > QUIET_TIME * 0.7
            for task in after)

    wait_for(is_quiet, "the job has reached its hang")


def check_verdict(header, dump, text):
    kinds = [finding["kind"] for finding in dump["findings"]]
    assert not set(kinds) & set(header["never"]), text
    assert kinds == header["kind"] or not header["kind"], text
    entries = dump["findings"] + (dump["summary"][:3] if header["verdict"] == ["summary"] else [])
    said = "\n".join(entry["text"] for entry in entries)
    screen = "\n".join(text.splitlines()[:SCREEN_LINES])
    for pattern in header["says"]:
        assert re.search(pattern, said, re.IGNORECASE), (pattern, said)
        assert re.search(pattern, screen, re.IGNORECASE), (pattern, screen)
    for pattern in header["advice"]:
        assert re.search(pattern, dump["findings"][0]["advice"]), text
    assert all(f"\n  Try: {finding['advice']}\n" in text for finding in dump["findings"])
    listed = [thread["tid"] for entry in dump["summary"] for thread in entry["threads"]]
    assert sorted(listed) == sorted(thread["tid"] for process in dump["processes"]
                                    for thread in process["threads"])
