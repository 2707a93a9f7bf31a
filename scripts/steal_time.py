#!/usr/bin/env python3
"""Runs a command while the processors are taken away from it in bursts, as a virtual machine's busy
host does. That brings out races, and tests that depend on timing. It needs root."""
import argparse
import multiprocessing
import os
import random
import subprocess
import sys
import time


def take_processor(longest: float, parent: int) -> None:
    """Takes a fifth of the time: mostly in short bursts, and now and then in a long one."""
    while os.getppid() == parent:
        end = time.monotonic() + longest * random.random() ** 4
        while time.monotonic() < end:
            pass
        time.sleep(random.uniform(0, 1.6 * longest))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("milliseconds", type=int, choices=range(1, 1001), metavar="MILLISECONDS",
                        help="the longest burst, from 1 to 1000")
    parser.add_argument("command", nargs=argparse.PARSER, metavar="COMMAND")
    arguments = parser.parse_args()
    for processor in os.sched_getaffinity(0):
        process = multiprocessing.get_context("fork").Process(
            target=take_processor, args=(arguments.milliseconds / 1000, os.getpid()), daemon=True)
        process.start()
        assert process.pid
        os.sched_setaffinity(process.pid, {processor})
        try:
            os.sched_setscheduler(process.pid, os.SCHED_FIFO, os.sched_param(50))
        except PermissionError:
            parser.error("this user may not give a process real-time priority; run it as root")
    return subprocess.run(arguments.command).returncode


if __name__ == "__main__":
    sys.exit(main())
