r"""A task reads a child's standard output to its end before it reads the standard error. The child
has filled the pipe of the latter, so each waits for the other. The pool's other processes are idle.

After https://github.com/Zulko/moviepy/issues/576, with tar in place of ffmpeg.

python: services
verdict: finding
says: pack_uploads
says: pipe
says: \btar\b
"""
import subprocess
from pathlib import Path

from celery import Celery

from support import mark, ready, servers, wait_until_stuck

app = Celery("backups", broker=servers.REDIS_URL)


@app.task(name="pack_uploads")
def pack_uploads(folder):
    with subprocess.Popen(["tar", "-cvf", "-", folder], stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as packer:
        mark("packing")
        archive = packer.stdout.read()
        listing = packer.stderr.read()
    return len(archive), len(listing)


if __name__ == "__main__":
    uploads = Path("uploads")
    uploads.mkdir()
    # The listing must exceed a pipe of sixteen pages, even where a page has 64 KiB.
    for number in range(6000):
        (uploads / f"{number:0200}").touch()
    server = servers.celery(__file__, workers=3)
    pack_uploads.delay(str(uploads))
    wait_until_stuck("packing")
    ready()
    server.wait()
