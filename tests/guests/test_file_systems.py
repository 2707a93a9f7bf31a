"""Tests of file locks on file systems whose devices differ between stat and /proc/locks."""
import os
import subprocess

import pytest

from support.jobs import SCENES
from support.product import dump
from support.tools import SYSTEM_PYTHON


@pytest.fixture
def subvolumes(tmp_path):
    """Two subvolumes of one btrfs, which count their inodes from the same number."""
    subprocess.run("truncate -s 120M image && mkfs.btrfs -q image && mkdir disk && "
                   "mount -o loop image disk && btrfs -q subvolume create disk/a && "
                   "btrfs -q subvolume create disk/b", shell=True, cwd=tmp_path, check=True)
    yield tmp_path / "disk" / "a", tmp_path / "disk" / "b"
    subprocess.run(["umount", "--lazy", tmp_path / "disk"], check=True)


def owners_of_last(spawn, *paths):
    jobs = [spawn(SYSTEM_PYTHON, "-S", SCENES / "lock_file.py", "flock", path).settle()
            for path in paths]
    wait = dump(jobs[-1])["threads"][0]["wait"]
    return [[job.pid for job in jobs].index(owner["pid"])
            for owner in wait.get("owners", [wait.get("owner")])]


def test_a_lock_file_is_not_taken_for_its_twin_in_another_subvolume(spawn, subvolumes):
    twin, path = (folder / "job.lock" for folder in subvolumes)
    assert owners_of_last(spawn, twin, path, path) == [1]
    assert os.stat(twin).st_ino == os.stat(path).st_ino


def test_a_lock_on_an_overlay_has_its_holder(spawn):
    """A guest's root folder is an overlay, as a container's is."""
    assert owners_of_last(spawn, "/job.lock", "/job.lock") == [0]
