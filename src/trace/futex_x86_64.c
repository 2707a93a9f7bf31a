/* A futex wait that does not touch errno, which the C library cannot make. */
#include <linux/futex.h>
#include <sys/syscall.h>

#include "tracer.h"

void futex_wait_keeping_errno(_Atomic int *word, int value, int64_t timeout)
{
    struct timespec span = clock_timespec(timeout);
    register struct timespec *fourth_argument __asm__("r10") = &span;
    long number = SYS_futex;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(word), "S"(FUTEX_WAIT), "d"(value), "r"(fourth_argument)
                     : "rcx", "r11", "memory");
}
