"""Nothing is wrong: a threaded uWSGI is idle. One thread holds the thunder lock while it waits for
a connection, and the other eight wait for that lock.

python: services
verdict: none
"""
from flask import Flask

from support import ready, servers

app = Flask(__name__)


@app.get("/")
def home():
    return "welcome"


if __name__ == "__main__":
    server = servers.uwsgi(__file__, "--threads=3", "--thunder-lock", workers=3)
    for _ in range(9):
        servers.get("/")
    ready()
    server.wait()
