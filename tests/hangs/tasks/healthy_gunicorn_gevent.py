"""Nothing is wrong: two gevent workers of gunicorn are under load. Requests take two locks, in
either order but behind a third, and share a semaphore.

python: web
verdict: none
"""
import random
import threading
import time

from support import put_under_load, serve, stay_ready

gate, locks, pool = threading.Lock(), [threading.Lock(), threading.Lock()], threading.Semaphore(2)


def app(environ, start_response):
    first, second = random.sample(locks, 2)
    with pool, gate, first:
        time.sleep(0.001)
        with second:
            time.sleep(0.001)
    start_response("200 OK", [("Content-Length", "0")])
    return []


if __name__ == "__main__":
    put_under_load(serve(__file__, "gunicorn", "-k", "gevent", "-w", "2"), "/")
    stay_ready()
