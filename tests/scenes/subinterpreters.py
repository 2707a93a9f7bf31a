"""Subinterpreters, and an interpreter that is shutting down: subinterpreters.py LIBRARY SCENE."""
import atexit
import ctypes
import os
import sys

from common import park, say, start

library = ctypes.PyDLL(sys.argv[1])
GUEST = b"""
import os
def guest():
    os.write(1, b"ready\\n")
    os.read(0, 1)
guest()
"""


def host():
    library.run_in_interpreter(GUEST)


def nested():
    library.make_interpreter()
    host()


def borrowed():
    library.make_interpreter()
    start(host)
    park()


def own_gils():
    import _interpreters
    source = "import os\nos.write(1, b'ready\\n')\nwhile True: pass"
    start(_interpreters.run_string, _interpreters.create(), source)
    while True:
        pass


def ending():
    def farewell():
        say("ready")
        os.read(0, 1)

    atexit.register(farewell)
    library.wait_after_the_end()


globals()[sys.argv[2]]()
