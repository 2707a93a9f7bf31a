"""Tests of the Python frames of a thread that calls and returns while it is read."""
import collections
import re

from support.jobs import SCENES, wait_for
from support.recordings import recording, samples_of

SCENE = SCENES / "call_edges.py"
SOURCE = SCENE.read_text().splitlines()
DEPTH = int(re.search(r"DEPTH = (\d+)", SCENE.read_text())[1])
SAMPLES = 1200


def is_possible(frames):
    """Whether the scene can have these frames, outermost first. Each must be named in the line that
    its caller is at, and a recursion must end at its full depth."""
    names = [frame["function"] for frame in frames]
    return names[:1] == ["<module>"] \
        and all(re.search(rf"\b{callee}\b", SOURCE[caller.get("line", 1) - 1])
                for caller, callee in zip(frames, names[1:])) \
        and names.count("dig") <= DEPTH and ("bottom" not in names or names.count("dig") == DEPTH)


def test_no_torn_stack_is_shown_as_whole(python, tmp_path):
    job, path = python.start(SCENE.name), tmp_path / "a.lwps"
    with recording(path, "--stop", "none", "-r", 10000, job.pid):
        wait_for(lambda: path.read_bytes().count(b'"set"') >= SAMPLES, "it has its samples")
    samples = samples_of(path)
    whole = [[frame for frame in reversed(frames) if frame.get("file") == str(SCENE)]
             for frames, truncated in samples if "python" not in truncated]
    torn = [[(frame["function"], frame.get("line")) for frame in frames]
            for frames in whole if not is_possible(frames)]
    # The reads vote, so a torn stack is very unlikely, but not impossible.
    assert len(torn) <= max(1, len(samples) / 1000), torn[:5]
    assert len(whole) >= 0.95 * len(samples)
    # Dropping the inner frames would give possible stacks too, so the shortest calls must be there.
    innermost = collections.Counter(frames[-1]["function"] for frames in whole if frames)
    assert innermost["add"] + innermost["pack"] >= len(whole) / 100, innermost
