"""Runs the named benchmarks, or all, and fails if one misses its target: python -m bench
[NAME]..."""
import sys

import pytest

from . import (dump, harm, merge, node, profiles, record, samplers, stalls, stand_in, summary,
               tasks, top, watch_and_core)
from .measure import Verdicts

BENCHMARKS = {name: run for module in (dump, harm, merge, node, record, samplers, profiles, stalls,
                                       stand_in, summary, tasks, top, watch_and_core)
              for name, run in module.BENCHMARKS.items()}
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
