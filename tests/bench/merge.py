"""Benchmarks of `report` merging the saved dumps of a large job."""
import os
import tempfile
from functools import partial
from pathlib import Path

from support.product import command, run
from support.synthetic_dumps import rank_dump, save, torch_rank

from .measure import interleave, medians, peak_memory, wall_time

RANKS = 10000
STUCK = 777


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


def torch_job(count):
    """One rank is stuck. The others wait, some for their group of eight and the rest for all."""
    for rank in range(count):
        first = rank // 8 * 8
        if rank == STUCK:
            yield torch_rank(rank, count, caller="load_batch", step=40,
                             wait={"kind": "read", "object": "/data", "timed": False, "age_s": 90})
        elif first % 16:
            yield torch_rank(rank, count, "all_gather", step=41, group=[*range(first, first + 8)])
        else:
            yield torch_rank(rank, count, "all_reduce", line=44, step=41)


def ranks(verdicts):
    """time and length of the verdict on 10,000 generated ranks of PyTorch, one of them stuck"""
    with tempfile.TemporaryDirectory() as root:
        paths = {}
        for count in RANKS // 10, RANKS:
            Path(root, str(count)).mkdir()
            paths[f"{count:,} ranks"] = save(Path(root, str(count)), torch_job(count))
        times = medians(interleave({name: partial(wall_time, command("report", *files))
                                    for name, files in paths.items()}, 5), "s")
        few, many = paths
        verdict = run("report", *paths[many]).stdout.partition(f"\n{RANKS} processes ")[0]
    assert f"rank {STUCK} is in load_batch" in verdict
    verdicts.check("time, ten times the ranks", times[many] / times[few], at_most=12)
    verdicts.check("lines of the verdict", len(verdict.splitlines()), at_most=24)


BENCHMARKS = {"merge": merge, "ranks": ranks}
