"""Runs each fuzzer briefly, from a fixed random seed. scripts/fuzz does the long runs."""
import os
import re

import pytest

from support.fuzzing import FUZZER, SEEDS, fuzz

# For each fuzzer: how many inputs to run, and the fewest edges that they must cover. If the parser
# rejected the seed inputs at once, coverage would be far lower.
RUNS_AND_COVERAGE = {"core": (1000, 1200), "dump": (1000, 800), "generated": (20000, 100),
                     "interpreter": (300, 700), "lines": (20000, 180), "procfs": (3000, 200),
                     "recording": (300, 800)}


@pytest.mark.skipif(not os.path.exists(FUZZER), reason="the fuzzer is not built")
@pytest.mark.parametrize("name", SEEDS)
def test_a_parser_withstands_its_fuzzer(name, tmp_path):
    runs, coverage = RUNS_AND_COVERAGE[name]
    result = fuzz(name, tmp_path, "-seed=1", f"-runs={runs}")
    assert result.returncode == 0, result.stderr[-6000:]
    assert int(re.search(r"DONE +cov: (\d+)", result.stderr)[1]) >= coverage
