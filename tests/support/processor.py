"""What differs between the processors that the tests run on."""
import os

MACHINE = os.uname().machine
IS_ARM = MACHINE == "aarch64"
PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")


def by_processor(x86_64, aarch64):
    return aarch64 if IS_ARM else x86_64


# System call numbers, as /proc/TID/syscall gives them. aarch64 has no select, pause or
# epoll_wait, and the C library makes other calls for those.
READ, WRITE, STAT, FUTEX = by_processor((0, 1, 262, 202), (63, 64, 79, 98))
SELECT, PSELECT, PAUSE, EPOLL_WAIT = by_processor((23, 270, 34, 232), (72, 72, 73, 22))
NANOSLEEP, CLOCK_NANOSLEEP, SIGTIMEDWAIT = by_processor((35, 230, 128), (101, 115, 137))
PTRACE, WAITID, PERF_EVENT_OPEN = by_processor((101, 247, 298), (117, 95, 241))
# After a stop, the kernel resumes a wait that has a timeout as restart_syscall.
RESTART = by_processor(219, 128)
PIDFD_GETFD = 438
# Older Pythons implement time.sleep with select.
SLEEP_CALLS = SELECT, NANOSLEEP, CLOCK_NANOSLEEP, PSELECT
