"""The soak test that `make soak` runs, in about a quarter of an hour. It checks that killing
lwpstack never harms the job, and that a long recording leaks no memory or descriptors."""
import statistics
import sys
import tempfile
from pathlib import Path

from bench.measure import Verdicts
from support.soaking import counts, kill_at_random, record_long, start_job

KILLS, SAMPLES = 1000, 100_000

verdicts = Verdicts()
with tempfile.TemporaryDirectory() as name, start_job(Path(name)) as job:
    print("killed %d times in %d samples, %d times while it traced the job; no harm came of it"
          % kill_at_random(job, Path(name), KILLS, SAMPLES), flush=True)
    course = record_long(job, Path(name), 2 * SAMPLES)
    print("the job had %d threads, %d signals, %d children and %d loads" % tuple(counts(job)))
# The number of descriptors varies with the job's threads, so each figure is the median over a tenth
# of the run.
tenths = [[statistics.median(column) for column in zip(*(
    row for row in course if tenth <= row[0] / SAMPLES * 5 < tenth + 1))] for tenth in range(10)]
for row in tenths:
    print("one recording, around sample %6d: %d descriptors, %.1f MiB" % tuple(row))
# Memory rises once for each library, when the first sample in it opens its debug file. So the
# comparison starts from the middle of the run.
early, late = tenths[4], tenths[9]
verdicts.check("more descriptors", late[1] - early[1], at_most=2)
verdicts.check("memory, over the last 100,000 samples", late[2] / early[2], at_most=1.05)
sys.exit(bool(verdicts.missed))
