r"""Both processes of the pool run a task that waits for a subtask, which no process is free to run.
A second Celery worker could still end the wait, which is for a message from Redis.

After https://github.com/celery/celery/issues/3607.

python: services
verdict: summary
says: build_album
says: redis|6379|AsyncResult|subtask
never: odd-one-out
"""
from celery import Celery

from support import mark, ready, servers, wait_for_marks, wait_until

WORKERS = 2
app = Celery("albums", broker=servers.REDIS_URL, backend=servers.REDIS_URL)


@app.task(name="scale_photo")
def scale_photo(number):
    return f"photo-{number}.jpg"


@app.task(name="build_album")
def build_album(number):
    mark("building")
    wait_for_marks("building", WORKERS)
    cover = scale_photo.delay(number)
    mark("waiting")
    return [cover.get(disable_sync_subtasks=False)]


def subtasks_received():
    with open("celery.log") as log:
        return sum("scale_photo[" in line and "received" in line for line in log) == WORKERS


if __name__ == "__main__":
    server = servers.celery(__file__, workers=WORKERS)
    for album in range(WORKERS):
        build_album.apply_async([album], ignore_result=True)
    wait_for_marks("waiting", WORKERS)
    wait_until(subtasks_received)
    ready()
    server.wait()
