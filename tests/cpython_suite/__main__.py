"""Runs parts of CPython's own test suite, unbuffered: alone, and then under lwpstack. It fails if a
test that passes alone does not pass under lwpstack. `make cpython-suite` runs all of it.
For a subset: make cpython-suite SUITE='--under record test_io pipe_buf'"""
import argparse
import collections
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

from support.product import command
from support.tools import SYSTEM_PYTHON

MODULES = ["test_subprocess", "test_io", "test_signal", "test_threading", "test_eintr"]
# The arguments of CPython's test runner for each part. A stop cuts the large writes of
# test_communicate_pipe_buf only now and then, so that test is repeated.
PARTS = {**{module: [module] for module in MODULES},
         "pipe_buf": ["-m", "*.ProcessTestCase.test_communicate_pipe_buf",
                      *["test_subprocess"] * 60]}
COMMANDS = {"record": ["record", "-s", "-r", 1000], "watch": ["watch", "-s"]}
PART_TIMEOUT = 900


def parse_options():
    parser = argparse.ArgumentParser(prog="cpython-suite", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART",
                        help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--under", action="append", choices=COMMANDS,
                        help="use only this command of lwpstack")
    parser.add_argument("--match", metavar="PATTERN", help="run only the tests with such a name")
    parser.add_argument("--logs", type=Path, required=True, metavar="FOLDER",
                        help="where the output of each run goes")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    return options


def restore_signals():
    """A shell ignores these in a command that it runs in the background, and tests rely on them."""
    for number in signal.SIGINT, signal.SIGQUIT:
        signal.signal(number, signal.SIG_DFL)


def read_outcomes(report):
    """Counts how often each test passed and how often it failed, from a JUnit report. A run that
    crashed or hung leaves no report, and so has no test that passed."""
    passed, failed = collections.Counter(), collections.Counter()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            failed[case.get("name")] += 1
        elif "skipped" not in tags:
            passed[case.get("name")] += 1
    return passed, failed


def run_part(part, under, options):
    """Runs one part, alone if `under` is "alone". Returns its outcomes."""
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, \
            open(options.logs / f"{part}-{under}.log", "wb") as log:
        report = Path(folder, "report.xml")
        words = [SYSTEM_PYTHON, "-m", "test", "-v", "--junit-xml", report, "--tempdir", folder,
                 *(["-m", options.match] if options.match else []), *PARTS[part]]
        if under in COMMANDS:
            words = command(*COMMANDS[under], "-o", Path(folder, "output"), "--", *words)
        with subprocess.Popen(words, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                              env={**os.environ, "PYTHONUNBUFFERED": "1"},
                              start_new_session=True, preexec_fn=restore_signals) as process:
            try:
                process.wait(PART_TIMEOUT)
            except subprocess.TimeoutExpired:
                print(f"{part} did not end within {PART_TIMEOUT} s")
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        passed, failed = read_outcomes(report)
    print(f"{part:16}{under:7}{passed.total():4} passed, {failed.total():2} failed, in "
          f"{time.monotonic() - start:3.0f} s", flush=True)
    return passed, failed


def check_part(part, options):
    """Returns a line for each problem."""
    expected, failed_alone = run_part(part, "alone", options)
    for name in failed_alone:
        print(f"  left out, as it fails alone: {name}")
        del expected[name]
    if not expected:
        return [f"{part}: no test passes alone"]
    problems = []
    for under in options.under or COMMANDS:
        passed, _ = run_part(part, under, options)
        if not passed:
            problems.append(f"{part} under {under}: no test passed")
            continue
        problems += [f"{name} under {under}: did not pass in {count} of {expected[name]} runs"
                     for name, count in (expected - passed).items()]
    return problems


def main():
    options = parse_options()
    options.logs.mkdir(parents=True, exist_ok=True)
    problems = [line for part in options.parts or PARTS for line in check_part(part, options)]
    for line in problems:
        print("FAIL", line)
    print(f"{len(problems)} failures; the output of each run is in {options.logs.resolve()}")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
