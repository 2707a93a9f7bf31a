"""Nothing is wrong: four sync workers are idle. They were forked while a thread of the master held
a lock, but the application makes itself a new one in each child.

python: services
verdict: none
"""
import os
import threading
import time

from flask import Flask

from support import mark, ready, servers, start_thread, wait_for_marks

WORKERS = 4
app = Flask(__name__)
flags_lock = threading.Lock()
flags = {"dark_mode": False}


def renew_lock():
    global flags_lock
    flags_lock = threading.Lock()


def refresh_flags():
    while True:
        with flags_lock:
            mark("refreshing")
            wait_for_marks("booted", WORKERS)
            flags["dark_mode"] = True
        time.sleep(300)


@app.get("/flags")
def show_flags():
    with flags_lock:
        return dict(flags)


if __name__ == "__main__":
    server = servers.gunicorn(__file__, "--preload", workers=WORKERS)
    for _ in range(8):
        servers.get("/flags")
    ready()
    server.wait()
else:
    os.register_at_fork(after_in_child=renew_lock)
    start_thread(refresh_flags)
    wait_for_marks("refreshing")
