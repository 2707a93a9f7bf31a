r"""A worker that has reached --max-requests never exits, and so is never replaced. Its atexit
handler posts to a collector that takes the request and does not answer.

python: services
verdict: summary
says: upload_usage
says: 127\.0\.0\.1:9411|port 9411
says: exit|shut
"""
import atexit
import socket

import requests
from flask import Flask

from support import mark, ready, servers, wait_until_stuck

COLLECTOR_PORT = 9411
app = Flask(__name__)
usage = []


def upload_usage():
    mark("uploading")
    requests.post(f"http://{servers.HOST}:{COLLECTOR_PORT}/usage", json=usage)


@app.get("/search")
def search():
    usage.append("search")
    return {"hits": []}


if __name__ == "__main__":
    collector = socket.create_server((servers.HOST, COLLECTOR_PORT))
    server = servers.gunicorn(__file__, "--timeout=0", "--max-requests=3", workers=1)
    for _ in range(3):
        servers.get("/search")
    upload, _ = collector.accept()
    wait_until_stuck("uploading")
    upload.recv(65536)
    ready()
    server.wait()
else:
    atexit.register(upload_usage)
