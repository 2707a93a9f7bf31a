"""Nothing is wrong: a prefork worker has done its tasks, and waits for more.

python: services
verdict: none
"""
from celery import Celery

from support import ready, servers

app = Celery("sums", broker=servers.REDIS_URL, backend=servers.REDIS_URL)


@app.task(name="add")
def add(left, right):
    return left + right


if __name__ == "__main__":
    server = servers.celery(__file__, workers=4)
    for number in range(6):
        add.delay(number, 1).get(timeout=60)
    ready()
    server.wait()
