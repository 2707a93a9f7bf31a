r"""A container that is gone has left a lock file behind. Its marker names another host, so filelock
cannot tell that it is stale, and two tasks poll it for ever. The pool's third process is idle.

After https://github.com/tox-dev/filelock/issues/725.

python: services
verdict: summary
says: update_catalogue
says: catalogue\.lock|filelock|lock file
"""
from pathlib import Path

from celery import Celery
from filelock import SoftFileLock

from support import mark, ready, servers, wait_for_marks

app = Celery("search", broker=servers.REDIS_URL)


@app.task(name="update_catalogue")
def update_catalogue(product):
    mark("updating")
    with SoftFileLock("catalogue.lock"), open("catalogue", "a") as catalogue:
        print(product, file=catalogue)


if __name__ == "__main__":
    Path("catalogue.lock").write_text("17\nreplaced-container\n")
    server = servers.celery(__file__, workers=3)
    for name in "teapot", "kettle":
        update_catalogue.delay(name)
    wait_for_marks("updating", 2)
    ready()
    server.wait()
