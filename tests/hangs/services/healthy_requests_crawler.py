"""Nothing is wrong: six threads share a blocking pool of two connections to a slow server, and the
main thread waits for their futures.

python: services
verdict: none
"""
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import requests
from flask import Flask
from requests.adapters import HTTPAdapter

from support import ready, servers

app = Flask(__name__)


@app.get("/pages/<int:number>")
def serve_page(number):
    time.sleep(0.4)
    return f"page {number}"


def fetch_page(session, number):
    return session.get(f"{servers.WEB_URL}/pages/{number}").text


def main():
    servers.gunicorn(__file__, "--worker-class=gthread", "--threads=2", workers=1)
    session = requests.Session()
    session.mount("http://", HTTPAdapter(pool_maxsize=2, pool_block=True))
    with ThreadPoolExecutor(6) as crawlers:
        for batch in itertools.count():
            list(crawlers.map(fetch_page, itertools.repeat(session), range(12)))
            if batch == 0:
                ready()


if __name__ == "__main__":
    main()
