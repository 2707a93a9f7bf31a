"""Overwrites the link from a frame to its caller: corrupt.py loop|wild|alien."""
import ctypes
import sys

from common import park, say

WORD = ctypes.sizeof(ctypes.c_void_p)


def word_at(address):
    return ctypes.c_size_t.from_address(address)


def address_of(frame):
    if sys.version_info < (3, 11):
        return id(frame)
    return word_at(id(frame) + object.__basicsize__ + WORD).value  # the object's f_frame


def inner():
    frame = sys._getframe()
    me, caller, grandcaller = map(address_of, [frame, frame.f_back, frame.f_back.f_back])
    link = next(word_at(caller + index * WORD) for index in range(12)
                if word_at(caller + index * WORD).value == grandcaller)
    link.value = {"loop": me, "wild": 0x1000, "alien": id(sys)}[sys.argv[1]]
    say("ready")
    park()


def middle():
    inner()


def outer():
    middle()


outer()
