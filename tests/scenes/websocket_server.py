"""A server of aiohttp with one WebSocket, on which its client says nothing."""
import asyncio

import aiohttp
from aiohttp import web

from common import say


async def chat(request):
    response = web.WebSocketResponse()
    await response.prepare(request)
    async for _ in response:
        pass


async def main():
    application = web.Application()
    application.router.add_get("/", chat)
    runner = web.AppRunner(application)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    async with aiohttp.ClientSession() as client:
        async with client.ws_connect("http://127.0.0.1:%d/" % runner.addresses[0][1]):
            say("ready")
            await asyncio.Event().wait()


asyncio.run(main())
