# cython: language_level=3
from posix.unistd cimport read


cdef int read_byte(int fd) noexcept nogil:
    cdef char byte
    return read(fd, &byte, 1) + 1  # line: read_byte


cpdef int wait_for(int fd):
    cdef int count
    with nogil:
        count = read_byte(fd)  # line: wait_for
    return count + 1


def bytes_of(fd):
    yield wait_for(fd)  # line: bytes_of


cdef class Index:
    def look_up(self, fd):
        return next(bytes_of(fd)) + 1  # line: Index.look_up


def nearest(points, double target):
    cdef double best = 1e300
    for point in points:
        best = min(best, abs(point - target))  # line: nearest
    return best
