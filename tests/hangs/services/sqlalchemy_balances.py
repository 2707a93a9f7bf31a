r"""One thread has locked a row and wants the cache's lock. Another holds the cache's lock and waits
for that row. Neither PostgreSQL nor Python sees the whole cycle. Three readers wait behind it.

python: services
verdict: summary
says: charge_fee
says: postgres|5432
says: cache_lock|read_balance|deposit
"""
import threading

from sqlalchemy import create_engine, text

from support import mark, ready, servers, start_thread, wait_for_marks, wait_until_stuck

CHANGE = text("UPDATE account SET balance = balance + :amount RETURNING balance")
engine = create_engine(servers.DATABASE_URL)
cache_lock = threading.Lock()
cache = {"balance": 0}


def deposit():
    with engine.begin() as connection:
        balance = connection.scalar(CHANGE, {"amount": 50})
        mark("deposited")
        wait_for_marks("charging")
        with cache_lock:
            cache["balance"] = balance


def charge_fee():
    wait_for_marks("deposited")
    with cache_lock, engine.begin() as connection:
        mark("charging")
        cache["balance"] = connection.scalar(CHANGE, {"amount": -2})


def read_balance():
    wait_for_marks("charging")
    mark("reading")
    with cache_lock:
        return cache["balance"]


def main():
    servers.postgres()
    with engine.begin() as connection:
        connection.execute(text("CREATE TABLE account AS SELECT 0 AS balance"))
    threads = [start_thread(work) for work in [deposit, charge_fee] + 3 * [read_balance]]
    wait_until_stuck("charging")
    wait_until_stuck("reading", 3)
    ready()
    for thread in threads:
        thread.join()


if __name__ == "__main__":
    main()
