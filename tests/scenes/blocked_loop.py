"""Requests that await a query for 200 ms, and then block their event loop for 80 ms. The argument
is asyncio, uvloop or gevent. Each greenlet serves one request, so new ones keep appearing."""
import asyncio
import sys
import time

from common import say

CLIENTS = 3


def legacy_lookup():
    time.sleep(0.08)


async def db_query():
    await asyncio.sleep(0.2)


async def client():
    while True:
        await db_query()
        legacy_lookup()


async def main():
    say("ready")
    await asyncio.gather(*(client() for _ in range(CLIENTS)))


def serve_with_gevent():
    import gevent

    def db_query():
        gevent.sleep(0.2)

    def request():
        db_query()
        legacy_lookup()
        gevent.spawn(request)

    for _ in range(CLIENTS):
        gevent.spawn(request)
    say("ready")
    gevent.wait()


if sys.argv[1] == "gevent":
    serve_with_gevent()
elif sys.argv[1] == "uvloop":
    import uvloop
    uvloop.run(main())
else:
    asyncio.run(main())
