r"""Streamed responses that are never read or closed keep both connections of a blocking pool. The
only thread waits, with no timeout, for a connection that only it could give back.

After https://github.com/urllib3/urllib3/pull/2557.

python: services
verdict: finding
says: open_download
says: \bpool\b|ConnectionPool|_get_conn
"""
import requests
from flask import Flask
from requests.adapters import HTTPAdapter

from support import mark, ready_when_stuck, servers

app = Flask(__name__)


@app.get("/files/<int:number>")
def serve_file(number):
    return bytes([number]) * 20000


def open_download(session, number):
    return session.get(f"{servers.WEB_URL}/files/{number}", stream=True, timeout=10)


def main():
    servers.gunicorn(__file__, "--worker-class=gthread", "--threads=2", workers=1)
    session = requests.Session()
    session.mount("http://", HTTPAdapter(pool_maxsize=2, pool_block=True))
    downloads = [open_download(session, number) for number in range(2)]
    ready_when_stuck("opening")
    mark("opening")
    downloads.append(open_download(session, 2))
    return [download.content for download in downloads]


if __name__ == "__main__":
    main()
