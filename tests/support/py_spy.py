"""Runs the real py-spy and lwpstack's stand-in for it, and parses their text as callers do."""
import re
import subprocess

from .jobs import PATIENCE, SCENES
from .product import run
from .tools import from_conda

STORE = '''from common import park


class Store(object):
    def save(self, order, note, *rest):
        total = order * 6
        return park(), total
'''


def start_parked(spawn, python, folder, *arguments):
    """Starts scenes/parked.py, with its package in `folder`."""
    (folder / "shop" / "orders").mkdir(parents=True)
    (folder / "shop" / "__init__.py").touch()
    (folder / "shop" / "orders" / "__init__.py").touch()
    (folder / "shop" / "orders" / "store.py").write_text(STORE)
    return spawn(python, SCENES / "parked.py", *arguments, env={"PYTHONPATH": folder})


def real(*arguments, status=0, **options):
    result = subprocess.run([from_conda("peers", "py-spy"), *map(str, arguments)], encoding="utf-8",
                            capture_output=True, timeout=PATIENCE, **options)
    assert status is None or result.returncode == status, result.stderr
    return result


def ours(*arguments, **options):
    return run("py-spy", *arguments, **options)


def verdict_in(text):
    return "\n".join(re.findall(r"^lwpstack\| (.*)", text, re.MULTILINE))


def without_verdict(text):
    return re.sub(r"^lwpstack\|.*\n", "", text, flags=re.MULTILINE)


def raw_counts(path):
    """The number of samples of each stack in a raw profile."""
    return {stack: int(count) for stack, _, count in
            (line.rpartition(" ") for line in path.read_text(encoding="utf-8").splitlines())}
