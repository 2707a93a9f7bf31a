"""The crashes of programs/crashes.c, what a dump must say about each, and making core files."""
import signal
import subprocess
from pathlib import Path

import pytest

from .jobs import SCENES
from .processor import by_processor
from .product import functions, python_frames
from .tools import output_of, tool

LINE = next(number for number, line in enumerate((SCENES / "crashes.py").read_text().split("\n"), 1)
            if "the line that leads to it" in line)
# For each function of crashes.c: its signal, words from the cause that lwpstack must give, and the
# faulting address if that is fixed.
KINDS = {"null": (signal.SIGSEGV, "null pointer", 8),
         "abort_in_thread": (signal.SIGABRT, "aborted itself", None),
         "double_free": (signal.SIGABRT, "aborted itself", None),
         "bad_jump": (signal.SIGSEGV, "a jump", 0xdead0000),
         "overflow": (signal.SIGSEGV, "stack overflowed", None),
         # A division by zero does not fault on aarch64, and a trap is a signal of its own there.
         **by_processor({"divide": (signal.SIGFPE, "division by zero", None)},
                        {"trap": (signal.SIGTRAP, "a trap", None)}),
         "illegal": (signal.SIGILL, "instruction", None),
         "past_the_file": (signal.SIGBUS, "no such page", None)}
MAIN_KINDS = list(KINDS)[:5]


def check_crash(whole, kind):
    """Checks a JSON dump of scenes/crashes.py that died in the function `kind`, and returns the
    process."""
    number, cause, address = KINDS[kind]
    [process], [finding] = whole["processes"], whole["findings"]
    first, told = process["threads"][0], process["signal"]
    assert (told["name"], told["number"], told["tid"]) == (number.name, number, first["tid"])
    assert cause in told["cause"]
    assert ("address" in told) == (number not in (signal.SIGABRT, signal.SIGTRAP))
    assert address is None or int(told["address"], 16) == address
    assert finding["kind"] == "crash" and finding["threads"][0]["tid"] == first["tid"]
    caller = first
    if kind == "abort_in_thread":
        assert "give_up" in functions(first) and first["tid"] != process["pid"]
        [caller] = [thread for thread in process["threads"] if thread["tid"] == process["pid"]]
    else:
        assert f"called from step (crashes.py:{LINE})" in finding["text"]
    assert kind in functions(caller) and "truncated" not in caller
    assert python_frames(caller)[0] == ["step", str(SCENES / "crashes.py"), LINE]
    assert ("double free" in told.get("message", "")) == (kind == "double_free")
    return process


def allow_cores(job):
    """Lifts the job's limit on core size, so that a crash leaves a core in its working
    directory."""
    if "/" in Path("/proc/sys/kernel/core_pattern").read_text():
        pytest.skip("this machine's core_pattern sends cores elsewhere")
    output_of("prlimit", "--core=unlimited", "-p", job.pid)
    return job


def kernel_core(job, folder, send=None):
    """Crashes a job whose working directory is `folder`, and returns the path of its core. The job
    gets the signal `send`, or else a line of input, after which it must crash by itself."""
    allow_cores(job)
    job.process.send_signal(send) if send else job.process.stdin.write(b"\n")
    assert job.process.wait(job.patience) < 0
    [core] = folder.glob("core*")
    return core


def gcore(pid, folder):
    """Has gdb write a core of a live process, and returns its path."""
    output_of(tool("gdb"), "-nx", "-batch", "--readnever", "-iex", "set auto-solib-add off", "-p",
              pid, "-ex", f"gcore {folder}/gcore", stderr=subprocess.DEVNULL,
              env={"DEBUGINFOD_URLS": ""})
    return folder / "gcore"
