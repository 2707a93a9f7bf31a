"""Nothing is wrong: a view calls another view of the same server, and with one client and three
sync workers there is always a worker to answer.

python: services
verdict: none
"""
import time

import requests
from flask import Flask

from support import ready, servers

app = Flask(__name__)


@app.get("/tax")
def tax():
    time.sleep(0.7)
    return {"rate": 0.2}


@app.get("/quote")
def quote():
    return {"total": 100 * (1 + requests.get(servers.WEB_URL + "/tax").json()["rate"])}


if __name__ == "__main__":
    server = servers.gunicorn(__file__, workers=3)
    servers.keep_visiting("/quote", clients=1, pause_s=0.01)
    ready()
    server.wait()
