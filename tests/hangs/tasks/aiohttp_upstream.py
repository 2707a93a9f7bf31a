"""A server never answers, so one request keeps the client's only connection from another.

python: web
verdict: summary
says: blocked in prices
says: waits to read TCP socket to 127.0.0.1
says: waits for a connection from an empty pool
"""
import asyncio
import socket

import aiohttp

server = socket.create_server(("127.0.0.1", 0))


async def prices(client):
    await client.get("http://127.0.0.1:%d/" % server.getsockname()[1])


async def main():
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=1)) as client:
        requests = asyncio.gather(prices(client), prices(client))
        connection, _ = await asyncio.to_thread(server.accept)
        await asyncio.to_thread(connection.recv, 1)
        print("ready", flush=True)
        await requests


asyncio.run(main())
