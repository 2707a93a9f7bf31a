"""Each greenlet of a full Pool spawns another into that Pool.

python: web web-2.7
verdict: finding
kind: deadlock
says: in job .* waits for a place in Pool pool, filled by greenlet
advice: must not spawn into its own Pool
"""
import os

import gevent.pool

pool = gevent.pool.Pool(2)


def job():
    gevent.sleep(0.01)
    pool.spawn(int).get()


pool.spawn(job)
pool.spawn(job)
os.write(1, b"ready\n")
pool.join(timeout=3600)
