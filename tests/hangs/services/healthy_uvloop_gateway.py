"""Nothing is wrong: a uvloop server hands each line to a thread and echoes it, for a client that
sends ten lines a second.

python: services
verdict: none
"""
import asyncio
import itertools
import socket
import time

import uvloop

from support import ready, start_thread


async def echo(reader, writer):
    async for line in reader:
        writer.write(await asyncio.to_thread(line.upper))
        await writer.drain()


def chat(address):
    with socket.create_connection(address) as connection, connection.makefile("rb") as replies:
        for number in itertools.count():
            connection.sendall(b"hello\n")
            replies.readline()
            if number == 3:
                ready()
            time.sleep(0.1)


async def main():
    server = await asyncio.start_server(echo, "127.0.0.1", 0)
    start_thread(chat, server.sockets[0].getsockname())
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main())
