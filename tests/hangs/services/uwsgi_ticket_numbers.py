r"""A request failed between uwsgi.lock() and uwsgi.unlock(). Its worker is idle again and still
holds the lock, for which the other three wait.

python: services
verdict: summary
says: next_ticket
says: \block\b|mutex
never: odd-one-out
"""
import os

from flask import Flask

from support import mark, marked, ready, servers, wait_until, wait_until_stuck

app = Flask(__name__)


def next_ticket(step):
    import uwsgi

    uwsgi.lock()
    with open("tickets", "a") as tickets:
        tickets.write("." * int(step))
        number = tickets.tell()
    uwsgi.unlock()
    return number


@app.get("/ticket/<step>")
def ticket(step):
    if os.getpid() in marked("failed"):
        # The holder takes no further ticket, so that it stays idle however requests are shared out.
        return "Try again."
    if marked("failed"):
        mark("queueing")
    try:
        return {"ticket": next_ticket(step)}
    except ValueError:
        mark("failed")
        return "The step must be a number."


def others_queue():
    servers.send("/ticket/1")
    return len(marked("queueing")) == 3


if __name__ == "__main__":
    server = servers.uwsgi(__file__, workers=4)
    servers.get("/ticket/1")
    servers.get("/ticket/one")
    wait_until(others_queue)
    wait_until_stuck("queueing", 3)
    ready()
    server.wait()
