"""What the tests of building, packaging and installing lwpstack share."""
import os
import re
import shutil
import subprocess
from pathlib import Path

from .jobs import TESTS
from .product import PROGRAM
from .tools import output_of, tool

ROOT = TESTS.parent
STATIC = Path(PROGRAM).with_name("lwpstack-static")


def shell(line, folder, **env):
    settings = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
    result = subprocess.run(["bash", "-ec", line], cwd=folder, env={**settings, **env}, text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert result.returncode == 0, result.stdout[-4000:]
    return result.stdout


def check_dump(hung, *program):
    """`hung` is the fixture of that name."""
    text = output_of(*program, hung.pid)
    assert "\nDeadlock: loader" in text and re.search(r"py cross .*hangs.py:\d+\n", text)


def make_clone(folder):
    """A fresh git clone of the working tree, including changes that are not committed."""
    tool("git")
    shutil.copytree(ROOT, folder / "origin", symlinks=True,
                    ignore=shutil.ignore_patterns(".git", "build*"))
    shell(f"""git -C origin init -q; git -C origin add -A
              git -C origin -c user.name=test -c user.email=test@localhost commit -qm Copy
              git clone -q file://{folder}/origin clone; rm -rf origin""", folder)
    assert not (folder / "clone" / "configure").exists()
    return folder / "clone"
