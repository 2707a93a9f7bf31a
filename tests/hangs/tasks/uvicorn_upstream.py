r"""A request to FastAPI waits for an upstream that never answers, with a lock that three more need.

python: web
verdict: summary
says: blocked in fetch_rates \(uvicorn_upstream.py:\d+\).*3 tasks wait behind
says: TCP socket to 127\.0\.0\.1
says: Lock rates_lock
"""
import asyncio

import aiohttp
from fastapi import FastAPI

from support import send, serve, silent_upstream, stay_ready

app = FastAPI()
rates_lock = asyncio.Lock()


async def fetch_rates(port):
    async with aiohttp.ClientSession() as session:
        return await session.get(f"http://127.0.0.1:{port}/")


@app.get("/rates")
async def rates(port: int):
    async with rates_lock:
        return await fetch_rates(port)


if __name__ == "__main__":
    upstream, accepted = silent_upstream()
    server = serve(__file__, "uvicorn")
    requests = [send(server, f"/rates?port={upstream}") for _ in range(4)]
    accepted.acquire()
    stay_ready()
