"""Nothing is wrong: the main thread has started a server thread and returned. The interpreter's
exit waits for that thread, which is the service, and answers a client five times a second.

python: 2.7 3.4 3.14
verdict: none
"""
import itertools
import os
import socket
import threading
import time

from support import ready


def tell_time(listener):
    while True:
        connection, _ = listener.accept()
        connection.sendall(time.ctime().encode("ascii"))
        connection.close()


def ask_time(address):
    for number in itertools.count():
        connection = socket.create_connection(address)
        connection.recv(100)
        connection.close()
        if number == 2:
            ready()
        time.sleep(0.2)


def main():
    listener = socket.socket()
    listener.bind(("127.0.0.1", 0))
    listener.listen(5)
    address = listener.getsockname()
    if os.fork() == 0:
        listener.close()
        ask_time(address)
    threading.Thread(target=tell_time, args=(listener,), name="server").start()


if __name__ == "__main__":
    main()
