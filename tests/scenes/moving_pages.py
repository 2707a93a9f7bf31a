"""A greenlet sleeps while a thread has the kernel split huge pages, over and over.

A page that is being split looks the same in /proc/PID/pagemap as one that the kernel is moving to
compact memory, and as one that is in swap.
"""
import ctypes
import mmap
import threading

import gevent

HUGE_PAGE = 2 << 20
MADV_COLD = 20
libc = ctypes.CDLL(None)
libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def split_huge_pages(start):
    while True:
        ctypes.memset(start, 1, HUGE_PAGE)
        libc.madvise(start, mmap.PAGESIZE, MADV_COLD)
        libc.madvise(start, HUGE_PAGE, mmap.MADV_DONTNEED)


memory = mmap.mmap(-1, 2 * HUGE_PAGE, mmap.MAP_PRIVATE | mmap.MAP_ANON)
memory.madvise(mmap.MADV_HUGEPAGE)
address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
threading.Thread(target=split_huge_pages, args=[address + -address % HUGE_PAGE]).start()
gevent.spawn(print, "ready", flush=True)
gevent.sleep(3600)
