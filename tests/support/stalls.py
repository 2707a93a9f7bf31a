"""Waits for what `watch --stall` does."""
import json

from .jobs import syscall_of, wait_for
from .processor import SIGTIMEDWAIT


def await_dump(path):
    wait_for(path.exists, f"{path.name} is written")
    return json.loads(path.read_text())


def kinds(whole):
    return [finding["kind"] for finding in whole["findings"]]


def await_checks(watcher, count):
    """Waits until the watcher has checked the job `count` times. It checks up to eight times in one
    --stall period, and sleeps in rt_sigtimedwait between checks."""
    def sleeps():
        return syscall_of(watcher.pid)[0] == SIGTIMEDWAIT
    for _ in range(count):
        wait_for(lambda: not sleeps(), "the watcher checks the job")
        wait_for(sleeps, "the watcher sleeps")
