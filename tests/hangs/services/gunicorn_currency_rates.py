r"""With --preload, a thread of the master is refreshing a table when the workers are forked. The
master's copy of the lock is released soon after, but both workers wait for theirs for ever.

After https://github.com/benoitc/gunicorn/issues/3529, with a lock of the application.

python: services
verdict: finding
says: fork
says: look_up|_table_guard
never: odd-one-out
"""
import os
import threading
import time

from flask import Flask

from support import mark, ready, servers, start_thread, wait_for_marks, wait_until_stuck

WORKERS = 2
app = Flask(__name__)


class Rates:
    def __init__(self):
        self._table_guard = threading.RLock()
        self._table = {}

    def refresh(self):
        while True:
            with self._table_guard:
                mark("refreshing")
                # The first download lasts until the workers are up.
                wait_for_marks("booted", WORKERS)
                self._table = {"EUR": 1.08}
            time.sleep(300)

    def look_up(self, currency):
        mark("asking")
        with self._table_guard:
            return self._table[currency]


rates = Rates()


@app.get("/price")
def price():
    return {"price": 20 * rates.look_up("EUR"), "worker": os.getpid()}


if __name__ == "__main__":
    server = servers.gunicorn(__file__, "--preload", "--timeout=0", workers=WORKERS)
    servers.send_until_marked("/price", "asking", WORKERS)
    wait_until_stuck("asking", WORKERS)
    ready()
    server.wait()
else:
    start_thread(rates.refresh)
    wait_for_marks("refreshing")
