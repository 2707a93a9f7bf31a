"""A benchmark of `report` merging the saved dumps of a large job."""
import os
import tempfile
from functools import partial
from pathlib import Path

from support.product import command
from support.synthetic_dumps import rank_dump, save

from .measure import interleave, medians, peak_memory, wall_time

RANKS = 10000


def merge(verdicts):
    """time and memory of merging 10,000 generated dumps of one rank each"""
    jobs = {"1,000 ranks": (RANKS // 10, 12, False), "10,000 ranks": (RANKS, 12, False),
            "the same, 10 times as deep": (RANKS, 120, False),
            "the same, all different": (RANKS, 12, True)}
    with tempfile.TemporaryDirectory() as root:
        commands = {}
        for index, (name, (count, depth, differ)) in enumerate(jobs.items()):
            folder = Path(root, str(index))
            folder.mkdir()
            paths = save(folder, (rank_dump(rank, rank == 2, depth=depth, variant=rank * differ)
                                  for rank in range(count)))
            print(f"  {name:28}{sum(map(os.path.getsize, paths)) / 1e6:10.1f} MB of JSON")
            commands[name] = command("report", *paths)
        times, peaks = (
            medians(interleave({name: partial(measure, words) for name, words in commands.items()},
                               3), unit)
            for measure, unit in ((wall_time, "s"), (peak_memory, "MiB")))
    few, many, deep, different = jobs
    verdicts.check("time, ten times the ranks", times[many] / times[few], at_most=12)
    verdicts.check("time, ten times the depth", times[deep] / times[many], at_most=12)
    verdicts.check("memory, ten times the depth", peaks[deep] / peaks[many], at_most=1.1)
    verdicts.check("memory, all stacks different", peaks[different] / peaks[many], at_least=2)


BENCHMARKS = {"merge": merge}
