"""Nothing is wrong: under a steady load, workers take turns at uWSGI's lock and at a
multiprocessing lock from before the fork. They are replaced now and then, between requests.

python: services
verdict: none
"""
import multiprocessing
import time
from pathlib import Path

from flask import Flask

from support import ready, servers, wait_until

app = Flask(__name__)
seats = multiprocessing.Value("i", 0)


@app.get("/book")
def book_seat():
    import uwsgi

    with seats.get_lock():
        time.sleep(0.1)
        seats.value += 1
    uwsgi.lock()
    try:
        time.sleep(0.15)
    finally:
        uwsgi.unlock()
    return "booked"


if __name__ == "__main__":
    server = servers.uwsgi(__file__, "--max-requests=8", "--min-worker-lifetime=1", workers=4)
    servers.keep_visiting("/book", clients=4, pause_s=0.02)
    wait_until(lambda: "Respawned" in Path("uwsgi.log").read_text())
    ready()
    server.wait()
