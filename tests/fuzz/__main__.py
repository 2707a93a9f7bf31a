"""Runs each fuzzer for a given time: python -m fuzz FOLDER SECONDS [NAME]..."""
import re
import sys
from pathlib import Path

from support.fuzzing import SEEDS, fuzz

failed = False
for name in sys.argv[3:] or SEEDS:
    folder = Path(sys.argv[1], name).resolve()
    result = fuzz(name, folder, f"-max_total_time={sys.argv[2]}")
    (folder / "log").write_text(result.stderr)
    failed |= result.returncode != 0
    print(name, f"failed: see {folder}/log" if result.returncode
          else re.search(r"Done .*", result.stderr)[0], flush=True)
sys.exit(failed)
