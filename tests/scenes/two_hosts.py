"""One end of a TCP connection: two_hosts.py SCENE ADDRESS. The server listens on IPv6, and so sees
its peer's address in another form than the peer does."""
import os
import socket
import sys

from common import say

PORT = 5000


def read_config():
    os.read(0, 1)


def await_body(connection):
    connection.recv(1)


def serve(handle):
    listener = socket.create_server(("::", PORT), family=socket.AF_INET6, dualstack_ipv6=True)
    say("ready")
    if not handle:
        read_config()
    connection, _ = listener.accept()
    connection.recv(99)
    say("asked")
    handle(connection)


def fetch_price():
    connection = socket.create_connection((sys.argv[2], PORT))
    connection.sendall(b"price")
    say("ready")
    connection.recv(1)


def client():
    fetch_price()


def stuck_server():
    serve(lambda connection: read_config())


def waiting_server():
    serve(await_body)


def deaf_server():
    serve(None)


globals()[sys.argv[1]]()
