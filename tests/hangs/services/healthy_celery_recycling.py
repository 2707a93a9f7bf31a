"""Nothing is wrong: a stream of tasks takes turns at a lock file, and each process of the pool is
replaced after three tasks.

python: services
verdict: none
"""
import itertools
import time

from celery import Celery, group
from filelock import FileLock

from support import ready, servers

app = Celery("journal", broker=servers.REDIS_URL, backend=servers.REDIS_URL)


@app.task(name="append_entry")
def append_entry(number):
    with FileLock("journal.lock"), open("journal", "a") as journal:
        time.sleep(0.3)
        print(number, file=journal)


if __name__ == "__main__":
    servers.celery(__file__, "--max-tasks-per-child=3", workers=3)
    for batch in itertools.count():
        group(append_entry.s(number) for number in range(4)).delay().get()
        if batch == 2:
            ready()
