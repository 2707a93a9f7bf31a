"""Nothing is wrong: one task works through a list for hours while the pool's other processes are
idle, and its caller waits for the result with no timeout.

python: services
verdict: none
"""
import time

from celery import Celery

from support import mark, ready, servers, wait_for_marks

app = Celery("newsletter", broker=servers.REDIS_URL, backend=servers.REDIS_URL)


@app.task(name="send_newsletter")
def send_newsletter(readers):
    mark("sending")
    with open("outbox", "w", buffering=1) as outbox:
        for reader in range(readers):
            print("Dear reader", reader, file=outbox)
            # The mail provider allows four messages a second.
            time.sleep(0.25)
    return readers


if __name__ == "__main__":
    servers.celery(__file__, workers=4)
    result = send_newsletter.delay(100000)
    wait_for_marks("sending")
    ready()
    result.get()
