"""A benchmark of the summary of a very large recording, against lwpstack 0.1.0."""
import json
import random
import tempfile
from pathlib import Path

from support.product import command
from support.synthetic_recordings import SyntheticRecording

from .measure import each, first_release, interleave, medians, wall_time

STACKS, THREADS, CHANGES_PER_TICK = 1_000_000, 16, 4
# The first ROOTS stacks share no frames. Each later one differs from an earlier one in at most its
# last NEW_FRAMES.
DEPTH, ROOTS, NEW_FRAMES = 25, 1000, 5


def write_distinct_stacks(path):
    """Writes a recording in which no two samples have the same stack. In one of four, the thread
    sleeps."""
    job, chance = SyntheticRecording(interval_ns=10**7), random.Random(1)
    frames = [job.frame(f"f{number}:{line}") for number in range(2000) for line in range(1, 9)]
    for tid in range(100, 100 + THREADS):
        job.thread(tid, f"worker-{tid}")
    by_depth, known, samples = {depth: [] for depth in range(DEPTH + 1)}, set(), []
    with path.open("w") as file:
        def put(**line):
            print(json.dumps(line, separators=(",", ":")), file=file)

        for line in job.lines:
            put(**line)
        for number in range(STACKS):
            shared = DEPTH - chance.randint(1, NEW_FRAMES) if number >= ROOTS else 0
            caller = chance.choice(by_depth[shared]) if shared else 0
            for depth in range(shared + 1, DEPTH + 1):
                while (caller, top := chance.choice(frames)) in known:
                    pass
                known.add((caller, top))
                put(stack=len(known), top=top, caller=caller)
                caller = len(known)
                by_depth[depth].append(caller)
            samples.append([1 + number % THREADS, caller, "R" if chance.randrange(4) else "S"])
            if len(samples) == CHANGES_PER_TICK:
                slot = number // CHANGES_PER_TICK
                put(tick=slot, us=slot * 10**4, set=samples)
                samples = []
        put(tick=slot + 1, us=(slot + 1) * 10**4, end=True)


def summary(verdicts):
    """the time of a summary of a million distinct stacks, against lwpstack 0.1.0"""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "distinct.lwps")
        write_distinct_stacks(path)
        commands = {"lwpstack": command("report", path),
                    "0.1.0": [first_release(), "report", path]}
        times = medians(interleave(each(wall_time, commands), 3), "s")
    verdicts.check("time against 0.1.0", times["lwpstack"] / times["0.1.0"], at_most=1 / 3)


BENCHMARKS = {"summary": summary}
