"""Nothing is wrong: one server of FastAPI is idle, and another is under load. Its requests share a
lock and a semaphore, and do some of their work on threads.

python: web
verdict: none
"""
import asyncio
import time

from fastapi import Depends, FastAPI

from support import put_under_load, serve, stay_ready

app = FastAPI()
lock, pool = asyncio.Lock(), asyncio.Semaphore(3)


def current_user():
    time.sleep(0.001)


async def query():
    async with pool:
        await asyncio.sleep(0.001)


@app.get("/")
async def index(user=Depends(current_user)):
    async with lock:
        await asyncio.gather(query(), query(), asyncio.to_thread(time.sleep, 0.001))


if __name__ == "__main__":
    serve(__file__, "uvicorn")
    put_under_load(serve(__file__, "uvicorn"), "/")
    stay_ready()
