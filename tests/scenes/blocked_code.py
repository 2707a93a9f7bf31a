"""Spins below a function with a long line table. After a line of input, the last page of that table
blocks every reader for ever."""
import ctypes
import fcntl
import mmap
import os
import struct
import sys
import threading

SYS_USERFAULTFD, UFFDIO_API, UFFDIO_REGISTER = 323, 0xC018AA3F, 0xC020AA00
UFFD_API, MODE_MISSING = 0xAA, 1
PAGE = mmap.PAGESIZE
libc = ctypes.CDLL(None)


def block_on_request():
    """Drops the page, and leaves it to a userfaultfd that nobody serves."""
    sys.stdin.readline()
    page = (id(table) + len(table) - PAGE) // PAGE * PAGE
    fcntl.ioctl(faults, UFFDIO_API, struct.pack("3Q", UFFD_API, 0, 0))
    fcntl.ioctl(faults, UFFDIO_REGISTER, struct.pack("4Q", page, PAGE, MODE_MISSING, 0))
    libc.madvise(ctypes.c_void_p(page), ctypes.c_size_t(PAGE), mmap.MADV_DONTNEED)
    print("blocked", flush=True)
    sys.stdin.readline()


def spin():
    print("ready" if faults >= 0 else "unsupported", flush=True)
    lock = ctypes.c_int()
    libc.pthread_spin_init(ctypes.byref(lock), 0)
    while True:
        libc.pthread_spin_lock(ctypes.byref(lock))


def outer():
    spin()


faults = libc.syscall(SYS_USERFAULTFD, os.O_CLOEXEC)
# The table is longer than what lwpstack prefetches, so a read blocks only once it has decoded the
# inner frame.
table = outer.__code__.co_linetable + bytes(1 << 20)
outer.__code__ = outer.__code__.replace(co_linetable=table)
threading.Thread(target=block_on_request, daemon=True).start()
outer()
