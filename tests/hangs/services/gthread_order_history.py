r"""An error path keeps its SQLAlchemy sessions, and with them all the connections of the pool. No
running thread holds one, the database is idle, and four requests wait for a connection.

After https://github.com/vantage6/vantage6/issues/534.

python: services
verdict: summary
says: list_orders
says: \bpool\b|QueuePool
"""
from flask import Flask
from sqlalchemy import create_engine, text
from sqlalchemy.orm import Session

from support import mark, ready, servers, wait_until_stuck

app = Flask(__name__)
engine = create_engine(servers.DATABASE_URL, pool_size=2, max_overflow=1, pool_timeout=7200)
failures = []


@app.get("/refund")
def refund():
    session = Session(engine)
    try:
        share = 100 / session.scalar(text("SELECT 0"))
    except ZeroDivisionError as error:
        # The error's traceback keeps the session alive.
        failures.append(error)
        return "Nothing to refund."
    session.close()
    return {"share": share}


@app.get("/orders")
def list_orders():
    mark("listing")
    with Session(engine) as session:
        return list(session.scalars(text("SELECT generate_series(1, 5)")))


if __name__ == "__main__":
    servers.postgres()
    server = servers.gunicorn(__file__, "--worker-class=gthread", "--threads=6", workers=1)
    for _ in range(3):
        servers.get("/refund")
    servers.send_until_marked("/orders", "listing", 4)
    wait_until_stuck("listing", 4)
    ready()
    server.wait()
