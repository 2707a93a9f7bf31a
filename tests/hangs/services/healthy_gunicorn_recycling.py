"""Nothing is wrong: under a steady load, a worker is replaced every second or two. Each runs a slow
atexit handler on its way out.

python: services
verdict: none
"""
import atexit
import time

from flask import Flask

from support import ready, servers, wait_for_marks

WORKERS = 3
app = Flask(__name__)
visits = []


def save_visits():
    time.sleep(0.6)
    with open("visits", "a") as file:
        print(len(visits), file=file)


@app.get("/")
def home():
    visits.append(time.time())
    return "welcome"


if __name__ == "__main__":
    server = servers.gunicorn(__file__, "--preload", "--max-requests=6", "--max-requests-jitter=3",
                              workers=WORKERS)
    servers.keep_visiting("/", clients=1, pause_s=0.2)
    wait_for_marks("booted", WORKERS + 1)
    ready()
    server.wait()
else:
    atexit.register(save_visits)
