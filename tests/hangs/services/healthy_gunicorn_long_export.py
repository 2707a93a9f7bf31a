"""Nothing is wrong: three sync workers are idle, and the fourth streams an export that takes hours
to a client that reads it with requests.

python: services
verdict: none
"""
import time

import requests
from flask import Flask

from support import ready, servers

app = Flask(__name__)


@app.get("/export")
def export():
    def rows():
        for number in range(100000):
            time.sleep(0.2)
            yield f"{number},teapot\n"

    return rows()


def save_export():
    with requests.get(servers.WEB_URL + "/export", stream=True) as response:
        with open("export.csv", "wb", buffering=0) as file:
            for number, chunk in enumerate(response.iter_content(chunk_size=None)):
                file.write(chunk)
                if number == 2:
                    ready()


if __name__ == "__main__":
    servers.gunicorn(__file__, "--timeout=0", workers=4)
    save_export()
