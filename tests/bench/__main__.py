"""Runs the named benchmarks, or all, and fails if one misses its target: python -m bench
[NAME]..."""
import sys

import pytest

from . import watch_and_core, dump, harm, merge, profiles, record, stalls, tasks, top
from .measure import Verdicts

BENCHMARKS = {**dump.BENCHMARKS, **harm.BENCHMARKS, **merge.BENCHMARKS, **record.BENCHMARKS,
              **profiles.BENCHMARKS, **stalls.BENCHMARKS, **tasks.BENCHMARKS, **top.BENCHMARKS,
              **watch_and_core.BENCHMARKS}

names = sys.argv[1:] or list(BENCHMARKS)
if unknown := set(names) - set(BENCHMARKS):
    sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}")
verdicts = Verdicts()
for name in names:
    print(f"\n== {name}: {BENCHMARKS[name].__doc__}", flush=True)
    try:
        BENCHMARKS[name](verdicts)
    except pytest.skip.Exception as missing:
        verdicts.missed.append(f"{name}: {missing}")
print(f"\n{verdicts.met} targets met, {len(verdicts.missed)} missed", *verdicts.missed, sep="\n")
sys.exit(bool(verdicts.missed))
