r"""Three of four workers wait for an upstream that never answers. The idle worker and the master
are healthy.

python: 3.12
verdict: summary
says: fetch_price
says: 127\.0\.0\.1
never: odd-one-out
"""
import os
import queue
import select
import socket
import sys
import time

stuck = int(sys.argv[1]) if len(sys.argv) > 1 else 3
upstream = socket.create_server(("127.0.0.1", 0))
listener = socket.create_server(("127.0.0.1", 0))


def fetch_price():
    s = socket.create_connection(upstream.getsockname())
    s.sendall(b"GET /price\r\n")
    return s.recv(1)


def idle():
    select.select([listener], [], [], 150)


for i in range(4):
    if os.fork() == 0:
        while True:
            fetch_price() if i < stuck else idle()
time.sleep(0.3)
os.write(1, b"ready\n")
signals = queue.SimpleQueue()


def wait_for_signals():
    try:
        signals.get(timeout=0.25)
    except queue.Empty:
        pass


while True:
    wait_for_signals()
