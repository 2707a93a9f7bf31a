r"""A view calls another view of the same server over HTTP. Both sync workers do so at once, and
their calls lie in the listen queue with no worker left to accept them.

After https://github.com/benoitc/gunicorn/issues/1878.

python: services
verdict: summary
says: fetch_customer
says: 127\.0\.0\.1:8000|port 8000
never: odd-one-out
"""
import requests
from flask import Flask

from support import mark, ready, servers, wait_for_marks, wait_until_stuck

WORKERS = 2
app = Flask(__name__)


@app.get("/customer")
def customer():
    return {"name": "Ada"}


def fetch_customer():
    mark("calling")
    return requests.get(servers.WEB_URL + "/customer").json()


@app.get("/invoice")
def invoice():
    mark("accepted")
    wait_for_marks("accepted", WORKERS)
    return "Invoice for " + fetch_customer()["name"]


if __name__ == "__main__":
    server = servers.gunicorn(__file__, "--timeout=0", workers=WORKERS)
    servers.send_until_marked("/invoice", "accepted", WORKERS)
    wait_until_stuck("calling", WORKERS)
    ready()
    server.wait()
