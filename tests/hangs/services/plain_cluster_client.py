r"""A module connects while it is imported, and waits on a queue for its resolver thread. Resolving
a unicode address imports a codec, which needs the one import lock of Python 2.

After https://github.com/tornadoweb/tornado/pull/955.

python: 2.7
verdict: finding
says: import
says: resolve_seed
"""
import os
import sys

from support import ready_when_stuck

MODULE = """\
import Queue
import socket
import threading

from support import mark

answers = Queue.Queue()


def resolve_seed():
    mark("resolving")
    answers.put(socket.getaddrinfo(u"127.0.0.1", 9042, 0, 0, 0, socket.AI_NUMERICHOST))


def connect():
    threading.Thread(target=resolve_seed).start()
    return answers.get()


seeds = connect()
"""


def main():
    with open("cluster.py", "w") as module:
        module.write(MODULE)
    sys.path.insert(0, os.getcwd())
    ready_when_stuck("resolving")
    import cluster
    return cluster.seeds


if __name__ == "__main__":
    main()
