r"""A parent sends a whole batch before it reads any reply, and its child replies as it reads. Both
directions of their Unix socket are full, and each end waits for the other to read.

python: 2.7 3.14
verdict: finding
says: submit_batch
says: answer_lines
says: socket
"""
import os
import socket

from support import mark, ready_when_stuck


def answer_lines(channel):
    mark("talking")
    for text in iter(lambda: channel.recv(4096), b""):
        channel.sendall(text.upper())


def submit_batch(channel, lines):
    mark("talking")
    for line in lines:
        channel.sendall(line)
    channel.shutdown(socket.SHUT_WR)
    return b"".join(iter(lambda: channel.recv(4096), b""))


def main():
    ours, theirs = socket.socketpair()
    if os.fork() == 0:
        ours.close()
        answer_lines(theirs)
        os._exit(0)
    theirs.close()
    ready_when_stuck("talking", 2)
    submit_batch(ours, [b"word " * 200 + b"\n"] * 100000)


if __name__ == "__main__":
    main()
