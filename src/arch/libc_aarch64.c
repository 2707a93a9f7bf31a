/* The C library's struct pthread on aarch64, and a system call that does without that library. */
#include <linux/futex.h>

#include "lwpstack/arch.h"

#define WORD sizeof(remote_addr)
/* In glibc's struct, the table of thread-specific data begins with the address of its first block,
 * which is in the struct too. */
#define GLIBC_FIRST_BLOCK 0x110
#define GLIBC_BLOCK_TABLE 0x310
/* The offset of the TID in musl 1.2 and in musl 1.1. */
#define MUSL_TID 0x20
#define OLD_MUSL_TID 0x38
/* The kernel's PID_MAX_LIMIT. */
#define TID_LIMIT (1 << 22)

static bool is_glibc_pthread(struct reader memory, remote_addr address)
{
    return reader_uint_at(&memory, GLIBC_BLOCK_TABLE, WORD) == address + GLIBC_FIRST_BLOCK;
}

static pid_t tid_at(struct reader memory, size_t offset)
{
    return (pid_t)reader_uint_at(&memory, offset, sizeof(pid_t));
}

/* musl's struct begins with its own address, and then has its neighbours in the list of threads. */
static bool is_musl_pthread(struct reader memory, remote_addr address)
{
    pid_t tid = tid_at(memory, MUSL_TID);
    return reader_uint_at(&memory, 0, WORD) == address && reader_uint(&memory, WORD) > TID_LIMIT &&
           reader_uint(&memory, WORD) > TID_LIMIT && tid > 0 && tid < TID_LIMIT;
}

bool arch_is_pthread(struct reader memory, remote_addr address)
{
    return is_glibc_pthread(memory, address) || is_musl_pthread(memory, address);
}

bool arch_is_pthread_of(struct reader memory, remote_addr address, pid_t tid)
{
    if (is_glibc_pthread(memory, address))
        return tid_at(memory, arch.glibc_tid_offset) == tid;
    return reader_uint_at(&memory, 0, WORD) == address &&
           (tid_at(memory, MUSL_TID) == tid || tid_at(memory, OLD_MUSL_TID) == tid);
}

__attribute__((no_sanitize("address", "undefined"))) void
arch_futex_wait(_Atomic int *word, int value, const struct timespec *timeout,
                _Atomic remote_addr *sp)
{
    register _Atomic int *first_argument __asm__("x0") = word;
    register long operation __asm__("x1") = FUTEX_WAIT, expected __asm__("x2") = value;
    register const struct timespec *fourth_argument __asm__("x3") = timeout;
    register long number __asm__("x8") = SYS_futex;
    __asm__ volatile("mov x9, sp; str x9, %1; svc #0"
                     : "+r"(first_argument), "=Q"(*sp)
                     : "r"(operation), "r"(expected), "r"(fourth_argument), "r"(number)
                     : "x9", "memory");
}
