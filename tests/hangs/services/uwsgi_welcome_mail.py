r"""The application starts its executor's thread while the master loads it. The workers inherit an
executor that counts on that thread, which they lack, and wait for futures that nobody will run.

After https://github.com/benoitc/gunicorn/issues/1666, which loses a thread in the same way.

python: services
verdict: finding
says: sign_up
says: fork|executor|future
never: odd-one-out
"""
from concurrent.futures import ThreadPoolExecutor

from flask import Flask

from support import mark, ready, servers, wait_until_stuck

WORKERS = 2
app = Flask(__name__)
renderer = ThreadPoolExecutor(max_workers=1)


def render_mail(name):
    return f"Welcome, {name}!"


@app.get("/join/<name>")
def sign_up(name):
    mark("joining")
    return renderer.submit(render_mail, name).result()


if __name__ == "__main__":
    server = servers.uwsgi(__file__, "--enable-threads", workers=WORKERS)
    servers.send_until_marked("/join/Ada", "joining", WORKERS)
    wait_until_stuck("joining", WORKERS)
    ready()
    server.wait()
else:
    # This checks the template at start-up.
    renderer.submit(render_mail, "test").result()
