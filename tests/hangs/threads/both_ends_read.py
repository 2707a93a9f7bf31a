"""Both ends of a local connection wait to read.

python: 2.7 3.4 3.12 3.15
verdict: finding
kind: deadlock
says: greet
says: TCP socket to 127
"""
import os
import socket

server = socket.socket()
server.bind(("127.0.0.1", 0))
server.listen(1)


def greet(connection):
    connection.recv(1)


if not os.fork():
    greet(socket.create_connection(server.getsockname()))
accepted = server.accept()[0]
os.write(1, b"ready\n")
greet(accepted)
