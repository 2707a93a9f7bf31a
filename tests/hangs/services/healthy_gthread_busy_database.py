"""Nothing is wrong: five requests at a time share a SQLAlchemy pool of two, and update the same
row. The pool is always empty and one statement always waits for the row, but all get their turn.

python: services
verdict: none
"""
from flask import Flask
from sqlalchemy import create_engine, text

from support import ready, servers

app = Flask(__name__)
engine = create_engine(servers.DATABASE_URL, pool_size=2, max_overflow=0, pool_timeout=600)


@app.get("/vote")
def vote():
    with engine.begin() as connection:
        votes = connection.scalar(text("UPDATE poll SET votes = votes + 1 RETURNING votes"))
        connection.execute(text("SELECT pg_sleep(0.1)"))
    return {"votes": votes}


if __name__ == "__main__":
    servers.postgres()
    with engine.begin() as setup:
        setup.execute(text("CREATE TABLE poll AS SELECT 0 AS votes"))
    engine.dispose()
    server = servers.gunicorn(__file__, "--worker-class=gthread", "--threads=6", workers=1)
    servers.keep_visiting("/vote", clients=5, pause_s=0.1)
    ready()
    server.wait()
