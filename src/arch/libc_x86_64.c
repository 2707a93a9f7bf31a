/* The C library's struct pthread on x86-64, and a system call that does without that library. */
#include <linux/futex.h>

#include "lwpstack/arch.h"

#define WORD sizeof(remote_addr)

/* The struct begins with its own address. An empty list head does too, but only glibc's struct has
 * its address again two words later. musl's is not looked for, as the TLS register points to it. */
bool arch_is_pthread(struct reader memory, remote_addr address)
{
    return reader_uint_at(&memory, 0, WORD) == address &&
           reader_uint_at(&memory, 2 * WORD, WORD) == address;
}

bool arch_is_pthread_of(struct reader memory, remote_addr address, pid_t tid)
{
    /* The offset of the TID in musl 1.2, in musl 1.1 and in glibc. */
    const size_t tid_offsets[] = {0x30, 0x38, arch.glibc_tid_offset};
    bool found = false;
    if (reader_uint_at(&memory, 0, WORD) != address)
        return false;
    for (size_t i = 0; i < COUNT_OF(tid_offsets); i++)
        found |= (pid_t)reader_uint_at(&memory, tid_offsets[i], sizeof(tid)) == tid;
    return found;
}

__attribute__((no_sanitize("address", "undefined"))) void
arch_futex_wait(_Atomic int *word, int value, const struct timespec *timeout,
                _Atomic remote_addr *sp)
{
    register const struct timespec *fourth_argument __asm__("r10") = timeout;
    long number = SYS_futex;
    __asm__ volatile("mov %%rsp, %1; syscall"
                     : "+a"(number), "=m"(*sp)
                     : "D"(word), "S"(FUTEX_WAIT), "d"(value), "r"(fourth_argument)
                     : "rcx", "r11", "memory");
}
