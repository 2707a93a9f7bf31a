r"""One request logs while it holds the cart's lock. Another holds the log handler's lock and
formats the cart, which needs the cart's lock. Two more requests wait to log.

After https://github.com/storaged-project/blivet/issues/1500.

python: services
verdict: finding
says: add_item
says: __str__|show_cart
"""
import logging
import threading

from flask import Flask

from support import mark, ready, servers, wait_for_marks, wait_until_stuck

app = Flask(__name__)
log = logging.getLogger("shop")
log.addHandler(logging.StreamHandler())
log.setLevel(logging.INFO)


class Cart:
    def __init__(self):
        self.items_lock = threading.Lock()
        self.items = []

    def add_item(self, item):
        with self.items_lock:
            self.items.append(item)
            mark("adding")
            wait_for_marks("formatting")
            log.info("Added %s.", item)

    def __str__(self):
        mark("formatting")
        with self.items_lock:
            return ", ".join(self.items)


cart = Cart()


@app.get("/buy")
def buy():
    cart.add_item("teapot")
    return "added"


@app.get("/cart")
def show_cart():
    log.info("Showing %s.", cart)
    return "shown"


@app.get("/")
def home():
    mark("visiting")
    log.info("A visitor came.")
    return "welcome"


if __name__ == "__main__":
    server = servers.gunicorn(__file__, "--worker-class=gthread", "--threads=6", workers=1)
    servers.send_until_marked("/buy", "adding", 1)
    servers.send_until_marked("/cart", "formatting", 1)
    servers.send_until_marked("/", "visiting", 2)
    wait_until_stuck("adding")
    wait_until_stuck("visiting", 2)
    ready()
    server.wait()
