"""Runs lwpstack, and extracts what tests compare from its JSON output."""
import json
import os
import subprocess

from .jobs import PATIENCE, TESTS, wait_for

PROGRAM = os.path.abspath(os.environ.get("LWPSTACK", TESTS.parent / "build" / "lwpstack"))
# How often each healthy job is dumped on each interpreter.
DUMPS = int(os.environ.get("LWPSTACK_DUMPS", 12))


def command(*arguments):
    return [PROGRAM, *map(str, arguments)]


def run(*arguments, status=0, prefix=(), **options):
    """Runs lwpstack, after the words of `prefix`. It fails the test on a sanitizer's report, or on
    an exit status other than `status`; None accepts any."""
    result = subprocess.run([*prefix, *command(*arguments)], capture_output=True, encoding="utf-8",
                            timeout=PATIENCE, **options)
    assert status is None or result.returncode == status, result.stderr
    assert "Sanitizer" not in result.stderr and "runtime error" not in result.stderr, result.stderr
    return result


def dump(job, *arguments, lines=False):
    """Dumps a job as JSON, checks that standard error is empty, and returns the process."""
    result = run("-f", "json", *([] if lines else ["--no-lines"]), *arguments, job.pid)
    assert result.stderr == ""
    [process] = json.loads(result.stdout)["processes"]
    return process


def whole_dump(*arguments, **options):
    """The whole JSON document of one dump, with its findings and errors."""
    return json.loads(run("-f", "json", "--no-lines", *arguments, **options).stdout)


def only_finding(*arguments, **options):
    """Dumps once, and returns the one finding and the whole dump. The job must already hang."""
    whole = whole_dump(*arguments, **options)
    assert len(whole["findings"]) == 1, json.dumps(whole)
    return whole["findings"][0], whole


def dump_until(job, condition, *arguments):
    """Dumps a busy job until its main thread meets the condition, and returns that dump's threads.
    This is only for code that a job passes through. For a place where it stays, wait and dump once.
    """
    def attempt():
        threads = dump(job, *arguments)["threads"]
        return condition(threads[0]) and threads
    return wait_for(attempt, "a dump shows the main thread there")


def only_thread(job, *arguments, **options):
    [thread] = dump(job, *arguments, **options)["threads"]
    return thread


def functions(thread):
    return [frame.get("function") for frame in thread["frames"]]


def python_frames(thread):
    return [[frame["function"], frame["file"], frame.get("line")]
            for frame in thread["frames"] if frame["kind"] == "python"]


def python_functions(thread):
    return [frame[0] for frame in python_frames(thread)]


def by_name(process):
    return {thread["name"]: thread for thread in process["threads"]}


def without_source(frames):
    """Cores and recordings do not have the text of lines."""
    return [{key: frame[key] for key in frame if key != "source"} for frame in frames]


def addresses(thread):
    return [int(frame["address"], 16) for frame in thread["frames"]
            if frame["kind"] == "native" and not frame.get("inlined")]


def among(thread, names):
    """The thread's functions that are in `names`, innermost first."""
    return [name for name in functions(thread) if name in names]


def is_certain(thread):
    """Whether the stack is complete and exact, with no guessed frame."""
    return not ("truncated" in thread or "approximate" in thread
                or any("guessed" in frame for frame in thread["frames"]))
