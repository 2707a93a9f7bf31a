r"""Harakiri killed a worker that held a multiprocessing lock. The other two workers, and the one
that replaced it, wait for that lock for ever.

python: services
verdict: finding
says: reserve_stock|stock_lock
says: killed|died|dead\b|exited|gone|no longer|ended
never: odd-one-out
"""
import multiprocessing
import time
from pathlib import Path

from flask import Flask

from support import mark, ready, servers, wait_for_marks, wait_until, wait_until_stuck

WORKERS = 3
app = Flask(__name__)
stock_lock = multiprocessing.Lock()
stock = multiprocessing.RawValue("i", 100)


@app.get("/recount")
def recount():
    import uwsgi

    with stock_lock:
        mark("recounting")
        uwsgi.set_user_harakiri(1)
        time.sleep(600)
    return "counted"


@app.get("/reserve")
def reserve_stock():
    mark("reserving")
    with stock_lock:
        stock.value -= 1
    return "reserved"


if __name__ == "__main__":
    server = servers.uwsgi(__file__, workers=WORKERS)
    servers.send("/recount")
    holder, = wait_for_marks("recounting")
    wait_until(lambda: not Path(f"/proc/{holder}").exists())
    servers.send_until_marked("/reserve", "reserving", WORKERS)
    wait_until_stuck("reserving", WORKERS)
    ready()
    server.wait()
