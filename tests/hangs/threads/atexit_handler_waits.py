"""The exit waits for an atexit handler, which waits for a peer that never answers.

python: 2.7 3.4 3.12 3.15
verdict: summary
says: upload .*during the exit
says: not yet accepted
"""
import atexit
import os
import socket

collector = socket.socket()
collector.bind(("127.0.0.1", 0))
collector.listen(1)


@atexit.register
def upload():
    connection = socket.create_connection(collector.getsockname(), timeout=3600)
    os.write(1, b"ready\n")
    connection.recv(1)
