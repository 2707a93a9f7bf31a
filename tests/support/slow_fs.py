"""Mounts the slow FUSE file system of programs/slow_fs.c. Tests get it from the fixture `slow_fs`,
and must be marked needs_root."""
from pathlib import Path

import pytest


class SlowFileSystem:
    """A mount that lasts as long as its server. Each request takes `delay` seconds.

    `file` is the path of its one file, in `folder`. Only root can follow these paths, so a job of
    another user needs `folder` as its working directory."""

    def __init__(self, spawn, program, mount_point, delay):
        self.server = spawn(program, mount_point, int(delay * 1e6), ready=False)
        if (answer := self.server.read_line()) != "ready":
            pytest.skip(f"cannot mount a FUSE file system: {answer}")
        self.folder = Path(f"/proc/{self.server.pid}/root{mount_point}")
        self.file = self.folder / "file"

    def requests(self):
        """How many lookups, stats, opens, reads, writes and closes the server has received."""
        return int(self.server.ask().split()[0])

    def interruptions(self):
        """How many of them it has failed with EINTR, because the caller was interrupted."""
        return int(self.server.ask().split()[1])
