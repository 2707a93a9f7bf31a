r"""It polls a socket for an answer that never comes. Only a clock variable changes, which is no
progress.

python: 3.12
verdict: summary
says: get_result
says: 127\.0\.0\.1
"""
import os
import select
import socket
import time

broker = socket.create_server(("127.0.0.1", 0))
s = socket.create_connection(broker.getsockname())


def get_result():
    while True:
        started = time.monotonic()  # noqa: F841
        if select.select([s], [], [], 0.25)[0]:
            return s.recv(1)


os.write(1, b"ready\n")
get_result()
