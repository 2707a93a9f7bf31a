"""Nothing is wrong: a thread waits for PostgreSQL's notifications with no timeout, two consumers
wait on its queue, and the main thread joins it. The one notification so far has been handled.

python: services
verdict: none
"""
import queue
import select

from sqlalchemy import create_engine, text

from support import mark, ready, servers, start_thread, wait_for_marks

engine = create_engine(servers.DATABASE_URL, isolation_level="AUTOCOMMIT")
changes = queue.Queue()


def listen_for_changes():
    with engine.connect() as connection:
        connection.execute(text("LISTEN changes"))
        driver = connection.connection.driver_connection
        mark("listening")
        while True:
            select.select([driver], [], [])
            driver.poll()
            while driver.notifies:
                changes.put(driver.notifies.pop(0).payload)


def apply_changes():
    while True:
        mark(changes.get())


def main():
    servers.postgres()
    listener = start_thread(listen_for_changes)
    for _ in range(2):
        start_thread(apply_changes)
    wait_for_marks("listening")
    with engine.connect() as connection:
        connection.execute(text("NOTIFY changes, 'prices'"))
    wait_for_marks("prices")
    ready()
    listener.join()


if __name__ == "__main__":
    main()
