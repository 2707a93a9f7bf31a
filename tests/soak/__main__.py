"""The soak test that `make soak` runs. It checks that killing lwpstack never harms the job, that no
transfer of the job's is cut short, and that a long recording leaks no memory or descriptors.
For a shorter run: make soak SOAK='--kills 500 --samples 0'"""
import argparse
import collections
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from bench.measure import Verdicts
from support.soaking import COMMANDS, Counts, counts, kill_at_random, record_long, start_job

# This mode may cut transfers. If it cuts none, the job would not notice a cut in the others either.
UNSAFE = "record --stop all"
# In a shorter recording, memory is still rising in the second half, so it is not checked.
STEADY_SAMPLES = 100_000


def parse_options():
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("--kills", type=int, default=10_000,
                        help="how often lwpstack is killed (default: %(default)s)")
    parser.add_argument("--samples", type=int, default=100_000,
                        help="the length of the long recording (default: %(default)s)")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)),
                        help="how many jobs share the kills (default: one for each processor)")
    return parser.parse_args()


def describe(total):
    print(f"  the job had {total.threads:,} threads, {total.signals:,} signals, "
          f"{total.children:,} children, {total.loads:,} loads and {total.transfers:,} transfers")


def kill_on_new_job(kills, seed):
    with tempfile.TemporaryDirectory() as name, start_job(Path(name)) as job:
        return kill_at_random(job, Path(name), kills, seed), counts(job)


def check_kills(verdicts, kills, jobs):
    shares = [((kills + seed) // jobs, seed) for seed in range(jobs)]
    with multiprocessing.Pool(jobs) as pool:
        results, job_counts = zip(*pool.starmap(kill_on_new_job, shares))
    totals = {name: sum((result[name] for result in results), collections.Counter())
              for name in COMMANDS}
    print(f"Killed {kills:,} times; the job was never left traced, stopped or dead, and lost no "
          "signal or byte")
    describe(Counts(*map(sum, zip(*job_counts))))
    for name, total in totals.items():
        print(f"  {name:20}{total['kills']:7,} kills, {total['tracing']:5,} of them while it "
              f"traced the job; {total['cuts']:,} transfers cut")
    verdicts.check("kills while the job was traced",
                   sum(total["tracing"] for total in totals.values()), at_least=kills / 20)
    verdicts.check(f"transfers cut by {UNSAFE}", totals.pop(UNSAFE)["cuts"], at_least=1)
    for name, total in totals.items():
        verdicts.check(f"transfers cut by {name}", total["cuts"], at_most=0)


def check_long_recording(verdicts, samples):
    with tempfile.TemporaryDirectory() as name, start_job(Path(name)) as job:
        course = record_long(job, Path(name), samples)
        total = counts(job)
    print(f"One recording of {samples:,} samples")
    describe(total)
    # The number of descriptors varies with the job's threads, so each figure is the median over a
    # tenth of the run.
    tenths = [[statistics.median(column) for column in zip(*rows)] for tenth in range(10)
              if (rows := course[len(course) * tenth // 10:len(course) * (tenth + 1) // 10])]
    for row in tenths:
        print("  around sample %6d: %d descriptors, %.1f MiB" % tuple(row))
    # Memory rises once for each library, when the first sample in it opens its debug file. So the
    # comparison starts from the middle of the run.
    early, late = tenths[(len(tenths) - 1) // 2], tenths[-1]
    verdicts.check("transfers cut", total.cuts, at_most=0)
    verdicts.check("more descriptors", late[1] - early[1], at_most=2)
    if samples >= STEADY_SAMPLES:
        verdicts.check("memory, over the second half", late[2] / early[2], at_most=1.05)


def main():
    options, verdicts, start = parse_options(), Verdicts(), time.monotonic()
    if options.kills:
        check_kills(verdicts, options.kills, options.jobs)
    if options.samples:
        check_long_recording(verdicts, options.samples)
    print(f"{len(verdicts.missed)} checks missed, in {time.monotonic() - start:.0f} s")
    return bool(verdicts.missed)


if __name__ == "__main__":
    sys.exit(main())
