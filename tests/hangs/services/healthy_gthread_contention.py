"""Nothing is wrong: six requests at a time take turns at one lock, which is nearly always held, and
its holder logs as well.

python: services
verdict: none
"""
import logging
import threading
import time

from flask import Flask

from support import ready, servers

app = Flask(__name__)
log = logging.getLogger("labels")
log.addHandler(logging.StreamHandler())
log.setLevel(logging.INFO)
printer_lock = threading.Lock()


@app.get("/label")
def print_label():
    with printer_lock:
        time.sleep(0.15)
        log.info("Printed a label.")
    return "printed"


if __name__ == "__main__":
    server = servers.gunicorn(__file__, "--worker-class=gthread", "--threads=8", workers=1)
    servers.keep_visiting("/label", clients=6, pause_s=0.02)
    ready()
    server.wait()
