"""Runs `lwpstack record`, and reads the recordings that it writes."""
import collections
import contextlib
import json
import signal
import subprocess
import zlib
from pathlib import Path

from .jobs import PATIENCE, wait_for
from .product import command, run


def complete_lines(path):
    """The complete lines of a recording, as bytes. It may be gzipped, unfinished or absent."""
    data = Path(path).read_bytes() if Path(path).exists() else b""
    if data.startswith(b"\x1f\x8b"):
        data = zlib.decompressobj(wbits=31).decompress(data)
    return data.split(b"\n")[:-1]


def read_lines(path):
    return [json.loads(line) for line in complete_lines(path)]


def read_ticks(path):
    """Parses only the lines of ticks, as a recording can grow faster than all could be parsed."""
    return [json.loads(line) for line in complete_lines(path) if line.startswith(b'{"tick"')]


def last_tick(path):
    return max((line["tick"] for line in read_ticks(path)), default=-1)


def ticks_taken(path):
    """Both numbers must come from one read, or late ticks that follow the first would count."""
    ticks = read_ticks(path)
    return max((line["tick"] for line in ticks), default=-1) \
        - max((line.get("late", 0) for line in ticks), default=0)


@contextlib.contextmanager
def recording(path, *arguments, status=0, end_with=signal.SIGINT, lines=False, prefix=(),
              **options):
    """Runs `lwpstack record` while the `with` block runs. The block starts once the first tick is
    in the file."""
    words = command("record", *["--no-lines"] * (not lines), "-o", path, *arguments)
    with subprocess.Popen([*prefix, *words], stderr=subprocess.PIPE, text=True,
                          **options) as recorder:
        try:
            wait_for(lambda: recorder.poll() is not None or last_tick(path) >= 0, "it records")
            yield recorder
            recorder.send_signal(end_with)
            recorder.messages = recorder.communicate(timeout=PATIENCE)[1]
        finally:
            recorder.kill()
    assert recorder.returncode == status, recorder.messages
    assert "Sanitizer" not in recorder.messages, recorder.messages


def record_ticks(path, count, *arguments):
    """Records until `count` ticks have been taken, however long that takes on this machine."""
    with recording(path, *arguments):
        wait_for(lambda: ticks_taken(path) >= count, f"{count} ticks are taken")
    return path


def read_samples(path):
    """Yields each sample as the file has it, with its stack's frames, innermost first."""
    frames, stacks = {}, {0: []}
    for line in read_lines(path):
        if "frame" in line:
            frames[line["frame"]] = line
        elif "stack" in line:
            stacks[line["stack"]] = [frames[line["top"]], *stacks[line["caller"]]]
        yield from ((sample, stacks[sample[1]]) for sample in line.get("set", []))


def samples_of(path):
    """Each sample that differs from the one before, as its frames and why they are truncated."""
    return [(frames, sample[3] if sample[3:] else {}) for sample, frames in read_samples(path)]


def stacks_of(path, thread=None):
    """Every stack that occurs in a sample, as a list of frames, innermost first."""
    return list({sample[1]: frames for sample, frames in read_samples(path)
                 if thread in (None, sample[0])}.values())


def parse_folded(text):
    """Parses folded stacks into a count for each tuple of function names, outermost first."""
    counts = collections.Counter()
    for line in text.splitlines():
        stack, count = line.rsplit(" ", 1)
        counts[tuple(label.rsplit(" (", 1)[0] for label in stack.split(";"))] += int(count)
    return counts


def folded(*arguments, status=0):
    return parse_folded(run("report", "-f", "folded", *arguments, status=status).stdout)


def samples_in(counts, function):
    return sum(count for stack, count in counts.items() if function in stack)


def names_in(counts):
    return {name for stack in counts for name in stack}
